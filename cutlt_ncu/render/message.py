"""Turn `Message` values into Markdown text."""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

from cutlt_ncu.model import Message
from cutlt_ncu.render.environment import get_environment


def format_message(message: Message) -> Message:
    """Expand the macro that `message.code` names, with `message.values` as its arguments."""
    template_name, _, macro_name = message.code.partition(".")
    macro = getattr(get_environment().get_template(f"{template_name}.md.j2").module, macro_name)
    return message.with_text(unwrap_prose(macro(**resolve_messages(dict(message.values)))))


def unwrap_prose(markdown: str) -> str:
    """Join the lines that precede the first code fence."""
    prose, fence, code = markdown.partition("```")
    return f"{' '.join(prose.split())}\n\n{fence}{code}".strip()


def resolve_messages[T](result: T) -> T:
    """Return `result` with the text of every nested message. Parts without one are not copied."""
    value: Any = result
    resolved = value
    if isinstance(value, Message):
        resolved = format_message(value)
    elif type(value) is tuple or type(value) is list:
        items = [resolve_messages(item) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            resolved = type(value)(items)
    elif type(value) is dict:
        resolved = value | changes if (changes := _resolve_items(value)) else value
    elif is_dataclass(value) and not isinstance(value, type):
        # Fields that are hidden from repr hold bulk data.
        changes = _resolve_items({f.name: getattr(value, f.name) for f in fields(value) if f.repr})
        resolved = replace(value, **changes) if changes else value
    return cast("T", resolved)


def _resolve_items(items: dict[Any, Any]) -> dict[Any, Any]:
    return {key: new for key, old in items.items() if (new := resolve_messages(old)) is not old}
