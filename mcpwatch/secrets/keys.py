"""Private keys in files."""

from pathlib import Path
from typing import NamedTuple

from mcpwatch.model import UserError
from mcpwatch.text.files import read_text

_BY_CURVE = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


class AssertionKey(NamedTuple):
    pem: str
    algorithm: str


def read_assertion_key(path: Path) -> AssertionKey:
    """The key with which a client signs in place of a secret."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    try:
        key = serialization.load_pem_private_key(read_text(path).encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise UserError(f"{path} holds no unencrypted PEM private key") from None
    if isinstance(key, rsa.RSAPrivateKey):
        algorithm = "RS256"
    elif isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _BY_CURVE:
        algorithm = _BY_CURVE[key.curve.name]
    else:
        raise UserError(f"{path}: use an RSA key, or an EC key on P-256, P-384 or P-521")
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return AssertionKey(pem.decode(), algorithm)
