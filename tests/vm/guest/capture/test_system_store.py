"""Adding authorities to a store, as OpenSSL then finds them."""

import subprocess

from roost_vm.guest.capture import system_store


def authority(folder, name):
    """Each has the same subject, and so the same hash."""
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "/dev/null")
    made = subprocess.run(["openssl", "req", "-x509", "-subj", "/CN=same", *key], capture_output=True, check=True)
    (folder / name).write_bytes(made.stdout)
    return folder / name


def test_an_authority_is_added_beside_one_of_the_same_name_and_withdrawn_again(tmp_path, monkeypatch):
    (store := tmp_path / "certs").mkdir()
    for name, path in {"FOLDER": "certs", "BUNDLE": "certs/all", "KEYSTORE": "java", "SOURCES": "sources"}.items():
        monkeypatch.setattr(system_store, name, tmp_path / path)
    monkeypatch.setattr(system_store.os, "umask", lambda _: None)
    own, first, second = authority(store, "own.pem"), authority(tmp_path, "first"), authority(tmp_path, "second")
    system_store.BUNDLE.write_bytes(own.read_bytes())
    system_store.rehash(store)

    def trusted():
        verify = ["openssl", "verify", "-no-CAfile", "-no-CAstore", "-CApath", store]
        return [not subprocess.run([*verify, each], capture_output=True).returncode for each in (own, first, second)]

    system_store.main(str(first), "# one")
    assert trusted() == [True, True, False]
    assert not list(store.glob(".*"))
    system_store.main(str(second), "# two")
    assert trusted() == [True, False, True]
