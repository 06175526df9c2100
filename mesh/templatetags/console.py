"""The console's ways of showing values, as template filters."""

from datetime import datetime

from django import template
from django.contrib.admin.utils import label_for_field
from django.contrib.admin.views.main import ChangeList
from django.utils.html import escape, format_html

from mesh.admin import display, guard
from mesh.protocol.ids import timestamp
from mesh.protocol.text import printable

register = template.Library()

for shown in (display.ago, display.badge, display.excerpt, display.link, display.milliseconds, display.status):
    register.filter(shown)
register.filter(display.checkout)
register.filter(display.lasted)
register.filter(display.left)
register.filter(display.tone)
register.filter(display.url_in_chat)
register.filter(display.url_of)
register.filter(display.with_code)
register.filter(printable)


@register.simple_tag(name="guard", takes_context=True)
def guard_form(context: template.Context) -> str:
    """Stands in every form that posts, in place of Django's `csrf_token`."""
    return guard.hidden_fields(context["request"])


@register.filter
def clock(moment: datetime | str, precision: str = "seconds") -> str:
    """The page's script rewrites it in the reader's time zone."""
    exact = moment if isinstance(moment, str) else timestamp(moment)
    return format_html('<time datetime="{0}" title="{0}" data-clock="{1}">{0}</time>', exact, precision)


@register.filter(is_safe=True)
def first_column_named(table: str, changelist: ChangeList) -> str:
    """On a phone each cell has its column's name. Unfold takes a first cell that is no link for a tick box."""
    name = label_for_field(changelist.list_display[0], changelist.model, changelist.model_admin)
    return table.replace('data-label="Select record"', f'data-label="{escape(name)}"')


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"
