"""The style sheet of every page, and the content security policy that allows it."""

import base64
import hashlib
from importlib.resources import files

STYLE = files("streamer.rendering").joinpath("style.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
# Allows one inline style sheet and embedded images; no scripts and no subresource requests.
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; base-uri 'none'; form-action 'self'"
)
