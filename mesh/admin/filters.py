from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

Narrowing = Callable[[QuerySet[Any]], QuerySet[Any]]


def tabs(**choices: Narrowing) -> type[admin.SimpleListFilter]:
    """The tabs above a list, as `?show=NAME`. The first is shown by default."""

    class Tabs(admin.SimpleListFilter):
        title = parameter_name = "show"
        template = "console/parts/tabs.html"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            return [(name, name.replace("_", " ").capitalize()) for name in choices]

        def value(self) -> str:
            chosen = super().value()
            return chosen if chosen and chosen in choices else next(iter(choices))

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return choices[self.value()](queryset)

        def choices(self, changelist: Any) -> Iterator[Any]:
            for name, label in self.lookup_choices:
                yield {"display": label, "selected": name == self.value(), "query_string": f"?show={name}"}

    return Tabs


def where(**conditions: object) -> Narrowing:
    return lambda rows: rows.filter(**conditions)


def among(rows_of: Callable[[], QuerySet[Any]]) -> Narrowing:
    return lambda rows: rows.filter(pk__in=rows_of().values("pk"))
