"""Assignment of asset names to senders, so that two senders of one signal are never averaged together."""

import logging

import msgspec

from streamer.core.errors import BadMessage

MAX_SENDERS = 100_000

type Sender = tuple[str, ...]  # a source's identity in its format, such as a Sparkplug group, node and device

log = logging.getLogger(__name__)


class SenderRegistry(msgspec.Struct):
    """It is stored, so that a name does not depend on which sender publishes first after a restart."""

    format_name: str  # senders of different formats are not comparable
    signals: dict[str, dict[Sender, set[str]]] = {}  # by asset, then by sender in order of first appearance
    qualified_names: dict[tuple[str, Sender], str] = {}
    sender_count: int = 0

    def resolve_asset(self, asset: str, sender: Sender) -> str:
        """Return `asset`, or the qualified name that `sender` has in its place."""
        while qualified_name := self.qualified_names.get((asset, sender)):
            asset = qualified_name
        return asset

    def register_signal(self, asset: str, sender: Sender, signal: str) -> bool:
        """Record that `sender` supplies `signal` for `asset`. Return whether that is new."""
        asset = self.resolve_asset(asset, sender)
        senders = self.signals.get(asset, {})
        if signal in senders.get(sender, ()):
            return False
        if sender not in senders:
            self._check_capacity()
        self.sender_count += sender not in senders
        self.signals.setdefault(asset, senders).setdefault(sender, set()).add(signal)
        first, *later_senders = (candidate for candidate, signals in senders.items() if signal in signals)
        for later in later_senders:
            name = "-".join([asset, *([part for part in later if part and part not in (*first, asset)] or ["2"])])
            hint = "if they are one sensor, set payload.merge_senders"
            log.warning(
                "%r and %r both send %s of %r, so the second is %r; %s", first, later, signal, asset, name, hint
            )
            self.qualified_names[asset, later] = name
            self.sender_count -= 1
            for moved_signal in sorted(senders.pop(later)):
                self.register_signal(name, later, moved_signal)
        return True

    def rename_asset(self, name: str, new_name: str) -> None:
        """Give `new_name` to the senders whose qualified name is `name`. Any other sender supplies its own name."""
        keys = [key for key in self.qualified_names if self.resolve_asset(*key) == name]
        self.qualified_names |= dict.fromkeys(keys, new_name)
        for _, sender in keys:
            self.qualified_names.pop((new_name, sender), None)  # it would be a cycle
        self.remove_asset(name)

    def remove_asset(self, name: str) -> None:
        """Forget which senders supply the signals of `name`."""
        self.sender_count -= len(self.signals.pop(name, ()))

    def has_conflict(self, name: str) -> bool:
        """Return whether `name` is a qualified name, or one that a later sender was refused."""
        return any(name in (asset, qualified_name) for (asset, _), qualified_name in self.qualified_names.items())

    def _check_capacity(self) -> None:
        if self.sender_count >= MAX_SENDERS:
            raise BadMessage("too_large", f"there are more than {MAX_SENDERS} senders; set payload.merge_senders")
