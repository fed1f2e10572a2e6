"""Showing that both ends know the code, with no one in between, and without giving the code away.

TLS gives a private channel to whoever holds the key of the host's certificate, but no authority vouches for
that certificate. So the two ends run SPAKE2 inside the channel, with the certificate's fingerprint as the
host's identity, and confirm the key that comes of it. The keys agree only if the codes and the fingerprints
do. What an impostor or a listener sees lets them test one guess at most, and none offline.
"""

from __future__ import annotations

import datetime
import hmac
import unicodedata
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from spake2 import SPAKE2_A, SPAKE2_B

from serried.systems.network.errors import Malformed

_GUEST, _HOST = b"serried guest", b"serried host"
_OFFER_SIZE = 33


def new_certificate() -> tuple[Any, Any]:
    """Self-signed, with its private key. They last for one game, and are never stored."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, year = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "serried")]), datetime.timedelta(365)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    return builder.not_valid_before(now - year).not_valid_after(now + year).sign(key, hashes.SHA256()), key


class CodeCheck:
    """One end's side. The guest proves itself first, so that the host sees, and counts, every wrong guess."""

    def __init__(self, code: str, certificate: Any, is_host: bool) -> None:
        password = unicodedata.normalize("NFKC", code).strip().encode(errors="replace")
        identities = {"idA": _GUEST, "idB": _HOST + certificate.fingerprint(hashes.SHA256())}
        self._spake = (SPAKE2_B if is_host else SPAKE2_A)(password, **identities)
        self._own, self._other = (_HOST, _GUEST) if is_host else (_GUEST, _HOST)
        self.offer: bytes = self._spake.start()
        self._key = b""

    def take_offer(self, offer: bytes) -> None:
        try:
            if len(offer) != _OFFER_SIZE:
                raise ValueError
            self._key = self._spake.finish(offer)
        except Exception:  # The library has no common class for a point that is not on its curve.
            raise Malformed("the handshake is damaged") from None

    @property
    def proof(self) -> bytes:
        return hmac.digest(self._key, self._own, "sha256")

    def accepts(self, proof: bytes) -> bool:
        return bool(self._key) and hmac.compare_digest(proof, hmac.digest(self._key, self._other, "sha256"))
