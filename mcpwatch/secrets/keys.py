"""Keys in files. cryptography is slow to import, and most commands need no key."""

import base64
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mcpwatch.model import Json, UserError
from mcpwatch.text import jsontext
from mcpwatch.text.files import read_text

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_ED25519_DID = b"\xed\x01"
_BY_CURVE = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


class AssertionKey(NamedTuple):
    pem: str
    algorithm: str


def read_assertion_key(path: Path) -> AssertionKey:
    """The key with which a client signs in place of a secret."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    key = _private_key(path)
    if isinstance(key, rsa.RSAPrivateKey):
        algorithm = "RS256"
    elif isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _BY_CURVE:
        algorithm = _BY_CURVE[key.curve.name]
    else:
        raise UserError(f"{path}: use an RSA key, or an EC key on P-256, P-384 or P-521")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return AssertionKey(pem.decode(), algorithm)


def read_signing_key(path: Path) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    if not isinstance(key := _private_key(path), Ed25519PrivateKey):
        raise UserError(f"{path}: this is not an Ed25519 key. Make one with `openssl genpkey -algorithm ed25519`")
    return key


def _private_key(path: Path) -> object:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        return load_pem_private_key(read_text(path).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UserError(f"{path} holds no unencrypted PEM private key") from None


class PublicKeys(NamedTuple):
    """Ed25519 keys, any of which may have signed."""

    file: Path
    raw: list[bytes]

    def signed(self, message: bytes, signature: Json) -> bool:
        """`signature` is base64url."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        for key in self.raw:
            try:
                Ed25519PublicKey.from_public_bytes(key).verify(from_base64(signature), message)
                return True
            except (InvalidSignature, ValueError, TypeError):
                continue
        return False


def read_public_keys(path: Path) -> PublicKeys:
    from cryptography.exceptions import UnsupportedAlgorithm

    try:
        found = _raw_keys(read_text(path).strip())
    except (ValueError, KeyError, TypeError, AttributeError, UnsupportedAlgorithm):
        found = []
    if keys := [key for key in found if len(key) == 32]:
        return PublicKeys(path, keys)
    raise UserError(f"{path}: expected an Ed25519 public key, as PEM, a JWK, a JWK set, a did:key or base64")


def _raw_keys(text: str) -> list[bytes]:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if "-----" in text[:200] and "\n" in text:
        key = load_pem_public_key(text.encode())
        return [key.public_bytes_raw()] if isinstance(key, Ed25519PublicKey) else []
    if text.startswith("did:key:"):
        return [key_in_did(text)]
    document = jsontext.loads(text) if text.startswith("{") else {"crv": "Ed25519", "x": text}
    return [from_base64(key["x"]) for key in document.get("keys", [document]) if key.get("crv") == "Ed25519"]


def key_in_did(did: str) -> bytes:
    """Empty unless it is the did:key of an Ed25519 key."""
    found = re.fullmatch(rf"did:key:z([{_BASE58}]{{47}})(#.*)?", did)
    number = sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(reversed(found[1] if found else "")))
    decoded = number.to_bytes(35).lstrip(b"\0")
    return decoded[2:] if decoded.startswith(_ED25519_DID) else b""


def from_base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
