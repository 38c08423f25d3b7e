"""Telling which observer wrote a record."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mcpwatch.compare.formats import agentavow, export, heldfast, histor, rugsnare, scraperwatch, vercel
from mcpwatch.compare.theirs import Copy, PeerRecord
from mcpwatch.model import Json, UserError
from mcpwatch.records.export import FORMAT
from mcpwatch.records.lines import MAX_LINE, opened
from mcpwatch.secrets.keys import PublicKeys, read_public_keys
from mcpwatch.text import jsontext
from mcpwatch.text.display import printable, shorten
from mcpwatch.text.files import parse_json

UNCHECKED = "the signature is unchecked: give the signer's key with --key, or as the peer's key_file"
_IN_A_FOLDER = (".mcp-pin.lock", ".mcp-audit.lock", ".rugsnare/pins.json", "pins.json", "changes.json")
_KNOWN = (
    "an mcpwatch export, a HISTOR snapshot, a heldfast lockfile or feed, rugsnare pins, "
    "a Vercel fingerprint map, an AgentAvow attestation or ScraperWatch changes"
)


def open_record(path: Path, key_file: Path | None, now: float) -> PeerRecord:
    keys = read_public_keys(key_file) if key_file else None
    with _naming(path):
        record = _from_folder(path, keys, now) if path.is_dir() else _from_file(path, keys, now)
    if keys and not record.can_be_signed:
        raise UserError(f"{path}: a key was given, but a record of this kind ({record.format}) has no signature")
    if record.can_be_signed:
        about = "the signature is valid" if keys else UNCHECKED
        record.note = "; ".join(filter(None, (about, record.note)))

    def fill(copies: Sequence[Copy], explain: bool) -> None:
        with _naming(path):
            record.fill(copies, explain)

    return replace(record, fill=fill)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise UserError(f"{path}: the record cannot be used: {shorten(printable(str(error)), 300)}") from None


def _from_folder(folder: Path, keys: PublicKeys | None, now: float) -> PeerRecord:
    if servers := histor.table_in(folder, "servers"):
        return histor.read(servers, keys)
    if (folder / "index.json").is_file():
        return heldfast.read_feed(folder)
    for name in _IN_A_FOLDER:
        if (folder / name).is_file():
            return _from_file(folder / name, keys, now)
    raise UserError(f"{folder}: the folder holds no record that mcpwatch knows. Expected {_KNOWN}.")


def _from_file(path: Path, keys: PublicKeys | None, now: float) -> PeerRecord:
    with opened(path) as file:
        text = ""
        while (line := file.readline(MAX_LINE + 1)) and not (text := line.lstrip("\ufeff")).strip():
            pass
        first = _object_or_none(text)
        if first and first.get("format") == FORMAT:
            return export.read(path, keys)
        if first and "toolSetDigest" in first:
            return histor.read(path, keys)
        text += file.read(max(MAX_LINE + 1 - len(text), 0))
    if len(text) > MAX_LINE:
        raise UserError(f"{path}: the file is larger than {MAX_LINE >> 20} MiB, and not one of the streamed formats")
    text = text.removesuffix("\x1a")
    if agentavow.JWS.fullmatch(token := "".join(text.split())):
        return agentavow.read(token, keys, now)
    is_json = not text.strip() or text.lstrip().startswith(("{", "["))
    document = parse_json(text, str(path)) if is_json else None
    if isinstance(document, dict) and (record := _from_document(document, path, keys, now)):
        return record
    raise UserError(f"{path}: this is not a record that mcpwatch knows. Expected {_KNOWN}.")


def _object_or_none(line: str) -> Json:
    with contextlib.suppress(ValueError):
        value = jsontext.loads(line) if len(line) < 1_000_000 else None
        return value if isinstance(value, dict) else None
    return None


def _from_document(document: Json, path: Path, keys: PublicKeys | None, now: float) -> PeerRecord | None:
    if vercel.fits(document):
        return vercel.read(document)
    if "days" in document:
        return scraperwatch.read(document)
    if isinstance(document.get("packages"), dict) and path.name == "index.json":
        return heldfast.read_feed(path.parent)
    if "files" in document and (servers := histor.table_in(path.parent, "servers")):
        return histor.read(servers, keys)
    if isinstance(token := document.get("jws"), str) and agentavow.JWS.fullmatch(token):
        return agentavow.read(token, keys, now)
    if isinstance(document.get("servers"), dict) and "version" in document and "format" not in document:
        entries = [entry for entry in document["servers"].values() if isinstance(entry, dict)]
        if "policyVersion" in document or any("cmd" in entry or "pinnedAt" in entry for entry in entries):
            return rugsnare.read(document)
        if "generated" in document or any("client" in entry or "command_line" in entry for entry in entries):
            return heldfast.read_lockfile(document)
    return None
