"""Ordering one certificate from an ACME authority. Everything here blocks, so it belongs on a thread."""

import datetime
from pathlib import Path
from typing import Any

from acme import challenges, client, crypto_util, errors, messages
from cryptography.hazmat.primitives.asymmetric import ec
from josepy.errors import Error as JoseError
from josepy.jwa import ES256
from josepy.jwk import JWK, JWKEC

from roost_server.deploy.certificates import key_pem
from roost_server.deploy.settings import AcmeSettings
from roost_server.store.disk import write_private
from roost_vm.errors import UnavailableError

REQUEST_SECONDS = 20
ORDER_SECONDS = 90


class RefusedError(UnavailableError):
    """The authority took the order and turned it down, which it counts."""

    def __init__(self, message: str, not_before: float) -> None:
        super().__init__(message)
        self.not_before = not_before


class AcmeAuthority:
    def __init__(self, settings: AcmeSettings, account_file: Path) -> None:
        self.proofs: dict[str, str] = {}
        """By path, what port 80 must answer while an order is open."""
        self._settings = settings
        self._account_file = account_file
        self._not_before = 0.0

    def order(self, name: str) -> bytes:
        """A new key and its certificate chain, as PEM. Run one order at a time."""
        self._not_before = 0
        try:
            return self._order(name)
        except errors.ValidationError as error:
            found = [str(each.error.detail) for each in error.failed_authzrs[0].body.challenges if each.error]
            cause = (
                f"the authority could not confirm the name ({'; '.join(found)}). Its DNS records must lead to this "
                "host, with port 80 open. Without a public address, use --tailscale"
            )
        except errors.TimeoutError:
            cause = f"the authority did not finish in {ORDER_SECONDS} seconds. Try again"
        except errors.IssuanceError as error:
            cause = f"the authority refused ({error.error.detail})"
        except messages.Error as error:
            cause = f"the authority refused ({error.detail})"
        except (errors.Error, JoseError, OSError, ValueError, KeyError) as error:
            cause = f"no ACME service answered at {self._settings.acme_directory} ({error})"
            raise UnavailableError(f"Cannot get a certificate for {name}: {cause}.") from None
        finally:
            self.proofs.clear()
        raise RefusedError(f"Cannot get a certificate for {name}: {cause}.", self._not_before)

    def _note_retry_after(self, response: Any, **_: object) -> None:
        """The library's errors do not carry this header."""
        if not response.ok and "Retry-After" in response.headers:
            self._not_before = client.ClientV2.retry_after(response, 0).timestamp()

    def _order(self, name: str) -> bytes:
        account_key, key = self._account_key(), key_pem(ec.generate_private_key(ec.SECP256R1()))
        network = client.ClientNetwork(account_key, alg=ES256, user_agent="roost", timeout=REQUEST_SECONDS)
        if self._settings.acme_ca:
            network.verify_ssl = str(self._settings.acme_ca)  # type: ignore[assignment]  # Handed on to requests.
        network.session.hooks["response"].append(self._note_retry_after)
        with network.session:
            acme = client.ClientV2(client.ClientV2.get_directory(self._settings.acme_directory, network), network)
            self._register(acme)
            order = acme.new_order(crypto_util.make_csr(key, [name]))
            for authorization in order.authorizations:
                if authorization.body.status == messages.STATUS_PENDING:
                    self._prove(acme, authorization.body, account_key)
            deadline = datetime.datetime.now() + datetime.timedelta(seconds=ORDER_SECONDS)
            chain: str = acme.poll_and_finalize(order, deadline).fullchain_pem
        return key + chain.encode()

    def _account_key(self) -> JWK:
        if not self._account_file.exists():
            write_private(self._account_file, key_pem(ec.generate_private_key(ec.SECP256R1())))
        try:
            return JWKEC.load(self._account_file.read_bytes())
        except JoseError:
            raise UnavailableError(f"{self._account_file} is damaged. Delete it, and roost registers anew.") from None

    def _register(self, acme: client.ClientV2) -> None:
        wanted = messages.NewRegistration.from_data(email=self._settings.acme_email, terms_of_service_agreed=True)
        try:
            acme.new_account(wanted)
        except errors.ConflictError as known:
            acme.net.account = messages.RegistrationResource(uri=known.location, body=messages.Registration())

    def _prove(self, acme: client.ClientV2, authorization: messages.Authorization, account_key: JWK) -> None:
        for offered in authorization.challenges:
            if isinstance(offered.chall, challenges.HTTP01):
                response, self.proofs[offered.chall.path] = offered.chall.response_and_validation(account_key)
                acme.answer_challenge(offered, response)
                return
        raise UnavailableError("The certificate authority does not offer the http-01 challenge, which roost needs.")
