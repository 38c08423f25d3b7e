"""The signature in an export's closing line. It covers every character before that line. See docs/export.md."""

import base64
import hashlib
from typing import TYPE_CHECKING

from mcpwatch.model import Json
from mcpwatch.secrets.keys import PublicKeys

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_ALGORITHM = "Ed25519"
_PURPOSE = "mcpwatch-export"
"""So that nothing else which the key has signed passes for an export."""


class Signed:
    """The lines so far."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, line: str) -> str:
        self._hash.update(line.encode("utf-8", "surrogatepass"))
        return line

    def signature(self, key: "Ed25519PrivateKey") -> Json:
        value = base64.urlsafe_b64encode(key.sign(self._message())).decode().rstrip("=")
        return {"alg": _ALGORITHM, "value": value}

    def problem(self, closing: Json, keys: PublicKeys) -> str | None:
        if "signature" not in closing:
            return "the export is not signed"
        signature = closing["signature"]
        plain = closing.keys() == {"type", "servers", "signature"} and isinstance(signature, dict)
        if not (plain and signature.keys() == {"alg", "value"} and signature["alg"] == _ALGORITHM):
            return "the closing line has been edited"
        if not keys.signed(self._message(), signature["value"]):
            return (
                f"the signature does not match the key in {keys.file}: the export was edited, or another key signed it"
            )
        return None

    def _message(self) -> bytes:
        return f"{_PURPOSE} sha256:{self._hash.hexdigest()}".encode()
