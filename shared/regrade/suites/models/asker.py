"""Puts one prompt to any of a run's SUTs, through the cache if there is one."""

from regrade.engine.access import Access
from regrade.engine.http import Http
from regrade.errors import TargetError
from regrade.suites.models import chat, suts
from regrade.suites.models.cache import Cache
from regrade.suites.models.items import Prompt, Response
from regrade.suites.models.jobs import digest
from regrade.suites.models.loaded import LoadedCode
from regrade.suites.models.settings import ModelSettings
from regrade.suites.models.thinking import with_thinking_apart


class Asker:
    def __init__(
        self,
        settings: ModelSettings,
        code: LoadedCode,
        access: Access,
        http: Http,
        cache: Cache | None,
    ) -> None:
        self._settings = settings
        self._cache = cache
        self._suts: dict[str, chat.ChatServer | suts.InProcess] = {}
        for spec in code.specs:
            served = suts.served(spec)
            if served:
                provider, model = served
                self._suts[spec] = chat.ChatServer(model, access[chat.role_of(provider)], http)
            else:
                self._suts[spec] = suts.InProcess(code.sut(spec), http.pace, settings.timeout)

    async def ask(self, spec: str, prompt: Prompt, draw: str) -> tuple[Response, float | None]:
        """The response, with any thinking apart, and its latency unless it was cached."""
        sut = self._suts[spec]
        if self._cache:
            key = self._key(spec, prompt, draw)
            saved = self._cache.get(key)
            if saved:
                return with_thinking_apart(saved), None
        response, ms = await sut.ask(prompt)
        wanted, got = prompt.options.get("n", 1), len(response.completions)
        if got != wanted:
            raise TargetError("Malformed Reply", f"Expected {wanted} completions, got {got}.")
        if self._cache:
            self._cache.put(key, response)
        return with_thinking_apart(response), ms

    def forget(self, spec: str, prompt: Prompt, draw: str) -> None:
        """Keep a response that proved useless from being given again."""
        if self._cache:
            self._cache.forget(self._key(spec, prompt, draw))

    def _key(self, spec: str, prompt: Prompt, draw: str) -> str:
        # A server is known by its address, and local code by its content.
        place = self._suts[spec].url or sorted(self._settings.plugins.values())
        return digest((self._settings.cache_version, spec, place, prompt, draw))
