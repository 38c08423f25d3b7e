"""Fetching a document that the operator named: a watchlist, or another observer's record."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

import anyio

from mcpwatch.auth.credentials import Credentials, Keyring
from mcpwatch.model import Access, ReadError, UserError
from mcpwatch.net.client import Client, Network, Response, Url, parse_url
from mcpwatch.secrets.masking import Masker
from mcpwatch.text.display import printable


class Fetcher:
    def __init__(self, client: Client, credentials: Credentials, url: str, masker: Masker) -> None:
        self._masker = masker
        self._client = client
        self._credentials = credentials
        self.url = parse_url(url)

    async def get(
        self,
        path: str = "",
        query: Mapping[str, str | Sequence[str]] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """`path` and `query` are added to the URL's own."""
        url = self._url(path).copy_merge_params(dict(query)) if query else self._url(path)
        while True:
            response = await self._client.get(url, {**await self._credentials.headers(), **(headers or {})})
            if response.status != 401 or not await self._credentials.renew():
                return response
            await response.close()

    async def post(self, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        return await self._client.send("POST", self._url(path), {**await self._credentials.headers(), **headers}, body)

    def masked(self, text: str) -> str:
        return printable(self._masker.text(text))

    def _url(self, path: str) -> Url:
        return self.url.copy_with(path=self.url.path.rstrip("/") + path) if path else self.url


@contextlib.asynccontextmanager
async def fetching(
    network: Network, url: str, access: Access, secrets: Sequence[str], *, max_bytes: int, seconds: float
) -> AsyncIterator[Fetcher]:
    """Whatever goes wrong inside comes out as a UserError with the secrets masked."""
    masker = Masker(secrets)
    try:
        with anyio.fail_after(seconds):
            async with Client(network, access, max_bytes=max_bytes) as client:
                yield Fetcher(client, Credentials(access, parse_url(url), client, masker, Keyring()), url, masker)
    except TimeoutError:
        raise UserError("the answer took too long") from None
    except (ReadError, UserError, ValueError) as error:
        raise UserError(printable(masker.text(str(error)))) from None
