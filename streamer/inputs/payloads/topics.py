"""MQTT topic patterns with placeholders, and escaping of asset names as topic levels."""

import re
from urllib.parse import quote

MAX_ASSET_LENGTH = 128
MAX_TOPIC_BYTES = 65535  # from the MQTT specification

_PLACEHOLDERS = ("asset", "signal")
_WILDCARDS = ("+", "#")
# Brokers disconnect a client whose topic contains a control character or a Unicode noncharacter.
_NONCHARACTERS = "\ufdd0-\ufdef" + "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_FORBIDDEN_CHARACTERS = f"\x00-\x1f\x7f-\x9f\ud800-\udfff{_NONCHARACTERS}"
_CHARACTER_TO_ESCAPE = re.compile(f"[/+#%{_FORBIDDEN_CHARACTERS}]")


def escape_topic_level(asset: str) -> str:
    """Percent-encode `asset` as one topic level. Distinct names give distinct levels."""
    return _CHARACTER_TO_ESCAPE.sub(lambda match: quote(match[0], safe="", errors="surrogatepass"), asset)


class TopicPattern:
    """A topic filter in which the placeholders {asset} and {signal} capture a level, or part of one."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.levels = pattern.split("/")
        self.placeholders: list[str] = re.findall(r"\{([^{}]*)\}", pattern)
        self._validate_pattern()
        self.filter = "/".join("+" if "{" in level else level for level in self.levels)
        self._regex = self._compile_regex()

    def match(self, topic: str) -> dict[str, str] | None:
        """Return the value of each placeholder in `topic`, or None if it does not match."""
        match = self._regex.fullmatch(topic)
        return match.groupdict() if match else None

    def format(self, **values: str) -> str:
        """Return the topic that results from substituting `values` for the placeholders."""
        if any(level in _WILDCARDS for level in self.levels):
            raise ValueError(f"cannot publish to {self.pattern}; write a name instead of each + and #")
        if missing := [name for name in self.placeholders if name not in values]:
            raise ValueError(f"cannot publish to {self.pattern} without a value for {{{missing[0]}}}")
        return self.pattern.format(**{name: escape_topic_level(value) for name, value in values.items()})

    def derive_asset_name(self, topic_levels: list[str]) -> str:
        """Name the asset of a topic without {asset}: the levels that wildcards matched, or the last literal level."""
        padded_levels = self.levels + ["#"] * len(topic_levels)
        wildcard_levels, literal_level = [], "default"
        for pattern_level, topic_level in zip(padded_levels, topic_levels, strict=False):
            if not topic_level or "{" in pattern_level:
                continue
            if pattern_level in _WILDCARDS:
                wildcard_levels.append(topic_level)
            else:
                literal_level = topic_level
        return "-".join(wildcard_levels) or literal_level

    def _validate_pattern(self) -> None:
        pattern = self.pattern
        if not pattern or pattern != pattern.strip() or re.search(f"[{_FORBIDDEN_CHARACTERS}]", pattern):
            raise ValueError('write a topic with no control characters or outer spaces, such as "sensors/{asset}/wind"')
        if len(pattern.encode()) > MAX_TOPIC_BYTES:
            raise ValueError(f"a topic is at most {MAX_TOPIC_BYTES} bytes; shorten it")
        if pattern.startswith("$share/"):
            raise ValueError("a shared subscription would split a stream's readings; remove $share/ and its name")
        for name in self.placeholders:
            if name not in _PLACEHOLDERS:
                raise ValueError(f"unknown placeholder {{{name}}}; use {{asset}}, {{signal}}, or + for any level")
            if self.placeholders.count(name) > 1:
                raise ValueError(f"{{{name}}} appears twice; write + instead of one")
        if "#" in self.levels[:-1]:
            raise ValueError("# must be the last level; write + for one level")

    def _compile_regex(self) -> re.Pattern[str]:
        regex = "/".join(map(_translate_level, self.levels))
        if self.levels[-1] == "#":  # also matches its parent level
            regex = regex.removesuffix("/") + "(?:/.*)?" if len(self.levels) > 1 else ".*"
        if self.filter[0] in _WILDCARDS:  # a leading wildcard does not match $SYS and other reserved topics
            regex = r"(?!\$)" + regex
        return re.compile(regex, re.DOTALL)


def _translate_level(level: str) -> str:
    """Return the regular expression for one level of a pattern. That of # is left to the caller."""
    if level in _WILDCARDS:
        return "[^/]*" if level == "+" else ""
    parts = re.split(r"\{(asset|signal)\}", level)  # literals at even indices, placeholders at odd ones
    if re.search(r"[+#]", level):
        raise ValueError(f"+ and # must be a whole level, unlike {level}; write {{asset}} for part of one")
    if re.search(r"[{}]", "".join(parts)):
        raise ValueError(f"the braces in {level} are unbalanced; write {{asset}} or {{signal}}")
    return "".join(f"(?P<{part}>[^/]+?)" if index % 2 else re.escape(part) for index, part in enumerate(parts))
