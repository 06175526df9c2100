"""How an operator's operation is declared and run. The operations themselves are in `mesh.ledger.operations`."""

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from django.db.models import Model

from mesh.ledger.db.transactions import atomic
from mesh.ledger.operator import action_log
from mesh.ledger.operator.action_log import Actor
from mesh.protocol.errors import invalid
from mesh.protocol.text import check_text, label, quoted

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class Outcome(NamedTuple):
    """What an operation gives back."""

    result: dict[str, Any]  # This is what `--json` prints.
    sentence: str = ""  # It says what was changed. It goes into the action log, so it holds no secret.
    subject: Model | None = None
    notes: Sequence[str] = ()  # Advice for a person, where only the hub knows enough to give it.
    changed: bool = True  # The action log leaves out what changed nothing.

    def as_dict(self) -> dict[str, Any]:
        return {"result": self.result, "notes": list(self.notes)}


class Access(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()  # The change and its line in the action log are one transaction.
    SLOW_WRITE = enum.auto()  # It makes its own short transactions, since a long one would hold up every send.


Function = TypeVar("Function", bound=Callable[..., Outcome])


class _Operation(NamedTuple):
    function: Callable[..., Outcome]
    access: Access
    arguments: type[msgspec.Struct]


class Catalogue:
    """Operations by name. Each is a function of the actor and of arguments that its annotations check."""

    def __init__(self) -> None:
        self._operations: dict[str, _Operation] = {}

    def names(self) -> list[str]:
        return list(self._operations)

    def operation(self, name: str, access: Access) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self._operations[name] = _Operation(function, access, _argument_type(function))
            return function

        return register

    def run(self, name: str, given: Mapping[str, Any], actor: Actor) -> Outcome:
        if name not in self._operations:
            raise invalid(f"The hub has no operation {quoted(name)}; upgrade it to this machine's version.")
        operation = self._operations[name]
        arguments = _read_arguments(name, operation, given)

        def run_and_log() -> Outcome:
            outcome = operation.function(actor, **arguments)
            if operation.access is not Access.READ and outcome.changed:
                action_log.record(actor, outcome.sentence, outcome.subject)
            return outcome

        return atomic(run_and_log)() if operation.access is Access.WRITE else run_and_log()


def _argument_type(function: Callable[..., Outcome]) -> type[msgspec.Struct]:
    _, *parameters = inspect.signature(function).parameters.values()
    fields = [
        (each.name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
        for each in parameters
    ]
    return msgspec.defstruct("Arguments", fields, forbid_unknown_fields=True)


def _read_arguments(name: str, operation: _Operation, given: Mapping[str, Any]) -> dict[str, Any]:
    try:
        arguments = msgspec.structs.asdict(msgspec.convert(given, operation.arguments))
    except msgspec.ValidationError as problem:
        raise invalid(f"The arguments of {name} are wrong ({label(str(problem))}); correct them.") from None
    for argument, value in arguments.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                check_text(item, f"The argument {argument}")
    return arguments
