"""A server's state, and what a read does to it. Pure: the time is passed in."""

from mcpwatch.model import (
    WEEK,
    Failure,
    Fallback,
    Health,
    Listing,
    Memory,
    Reading,
    Reason,
    Server,
    Settings,
    Skip,
    State,
    Success,
)
from mcpwatch.protocol.opening import discovery_is_safe

RECHECK_SECONDS = 60.0
NETWORK_REASONS = frozenset({Reason.DNS, Reason.CONNECT, Reason.TIMEOUT})
_LONGEST_RETRY_AFTER = 3600.0
_JITTER = 0.1
_FIRST_CONTACT, _KNOWN_RECENT = Memory(), Memory(discovery_is_safe=True)


def stale_after(settings: Settings) -> float:
    return 2 * settings.interval + settings.timeout


def listing_of(server: Server, departed_at: float | None = None) -> Listing:
    settings = server.settings
    return Listing(
        server.group,
        server.endpoint,
        server.launch,
        settings.policy,
        stale_after(settings),
        server.skip,
        server.skip_detail,
        departed_at,
    )


def state_of(
    skip: Skip | None, health: Health, now: float, *, untried: bool
) -> tuple[State, Reason | None, Skip | None]:
    """The state, with the reason of a failure or of a skip. `untried`: the daemon is overdue to read it."""
    failure = health.current_failure
    recent = health.last_success is not None and now < health.last_success + WEEK
    if skip is None and failure and failure.reason is Reason.ROBOTS:
        skip = Skip.ROBOTS
    if skip:
        # Whatever stops us from reading a server that we could read is a loss, unless its owner switched it off.
        if recent and skip is not Skip.DISABLED:
            return State.LOST, Reason.ROBOTS if skip is Skip.ROBOTS else Reason.CONFIG, skip
        return State.SKIPPED, None, skip
    if failure:
        return State.SUSPECT if not health.failing else State.LOST if recent else State.DOWN, failure.reason, None
    if health.last_success is None:
        return State.PENDING, None, None
    return State.STALE if untried else State.UP, None, None


def after_read(before: Health, reading: Reading, now: float, *, our_network: bool) -> Health:
    outcome = reading.outcome
    # A failed handshake shows no certificate, and the last one seen may be the very cause.
    expiry = reading.tls_expiry or (before.tls_expiry if isinstance(outcome, Failure) else None)
    if isinstance(outcome, Success):
        shunned = before.skip_discovery_until if outcome.fallback is before.fallback else None
        capture = before.capture if outcome.capture == before.capture else outcome.capture
        return Health(
            now,
            now,
            None,
            0,
            0,
            before.failure,
            before.failed_at,
            capture,
            outcome.fallback,
            reading.duration,
            expiry,
            now + WEEK if outcome.shuns_discovery else shunned,
        )
    grows = before.failing and not (our_network and outcome.reason in NETWORK_REASONS)
    return Health(
        now,
        before.last_success,
        None,
        before.failures + 1,
        before.backoff + grows,
        outcome,
        now,
        before.capture,
        before.fallback,
        before.duration,
        expiry,
        before.skip_discovery_until,
        before.blind_spot_at,
    )


def retry_delay(settings: Settings, health: Health, chance: float) -> float:
    """Seconds from a failure to the next read. `chance`, from 0 to 1, keeps servers that failed together apart."""
    longest = max(settings.max_backoff, settings.interval)
    if health.failures == 1:
        delay = min(RECHECK_SECONDS, settings.interval)
    else:
        delay = min(settings.interval * 2.0 ** min(health.backoff, 40), longest) * (1 - _JITTER * chance)
    asked = health.failure.retry_after if health.failure else None
    # Capped, or one answer could take a server out of sight for as long as it liked.
    return max(delay, min(asked or 0.0, max(longest, _LONGEST_RETRY_AFTER)))


def memory_of(server: Server, health: Health, now: float) -> Memory:
    capture = health.capture
    if capture is None or capture.launch != server.launch:
        return _FIRST_CONTACT
    if now < (health.skip_discovery_until or 0) and health.fallback in (Fallback.SILENCE, Fallback.EXITED):
        return Memory(skip_discovery=health.fallback)
    return _KNOWN_RECENT if not health.failures and discovery_is_safe(capture) else _FIRST_CONTACT
