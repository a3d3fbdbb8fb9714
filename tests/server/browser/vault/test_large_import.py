"""A large import into the vault, which must not hold the database that everyone shares."""

import asyncio
import threading

from roost_server.store.cipher import Cipher


def export(numbers):
    return "name,url,username,password\n" + "".join(f"Shop,https://shop.test,u{n},secret-{n}\n" for n in numbers)


async def test_logins_of_one_name_are_numbered_and_sealed_away_from_the_database(server, ada, monkeypatch):
    threads = set()

    def watch(name):
        real = getattr(Cipher, name)
        monkeypatch.setattr(Cipher, name, lambda *given: threads.add(threading.current_thread()) or real(*given))

    await ada.put("/api/v1/vault/entries/shop-3", {"sites": ["shop.test"], "password": "by hand"})
    watch("encrypt")
    watch("decrypt")
    parts = (range(3000), range(2000, 4990))
    imports = await asyncio.gather(*(ada.post("/api/v1/vault/import", data=export(part)) for part in parts))
    assert sum(each["added"] for each in imports) == 4990
    entries = {each["name"]: each["username"] for each in await ada.get("/api/v1/vault/entries")}
    assert entries.keys() == {"shop", *(f"shop-{number}" for number in range(2, 4992))}
    assert (entries["shop-3"], len(set(entries.values()))) == ("", 4991)
    assert threads
    assert not threads & {threading.current_thread(), await server.parts.db.run(lambda _: threading.current_thread())}
    assert (
        "limit of 5000" in (await ada.refused("POST", "/api/v1/vault/import", data=export(range(6000, 6010)))).message
    )
    assert len(await ada.get("/api/v1/vault/entries")) == 4991
