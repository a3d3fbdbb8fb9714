"""What the routes of providers, model keys, usage and budgets take and return."""

from typing import Annotated, Literal

import msgspec

from roost_server.egress.shapes import Budget, SecretValue
from roost_vm.link.messages.providers import Api

Payer = Literal["server", "user"]
WorkspaceId = Annotated[str, msgspec.Meta(pattern=r"^[!-~]{0,100}$")]
MAX_MODEL_CHARACTERS = 150


class ModelKeyStatus(msgspec.Struct, frozen=True):
    ready: bool
    """This user can reach a model: on one key or the other, or at a provider that was added."""
    server: Literal["settings", "stored"] | None
    """Where the server's key comes from."""
    own: bool
    """The user has a key of their own, which is used in place of the server's."""
    own_version: str
    server_version: str
    """Of the stored keys. Empty where there is none."""


class ModelInfo(msgspec.Struct, frozen=True):
    id: str
    """`PROVIDER/MODEL`, or the model alone at the built-in provider."""
    name: str
    """The provider's name for it, or else the id."""


class NewModelKey(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    key: SecretValue
    check: bool = True
    """Try the key at the model's API first, and keep it only if it works."""
    version: str | None = None
    """Of the key that this replaces, or empty if it must replace none."""
    workspace: WorkspaceId = ""
    """The id of the workspace to use, for a key that belongs to none."""


class NewProvider(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    api: Api
    url: Annotated[str, msgspec.Meta(max_length=1000)]
    key: SecretValue | None = None
    model: Annotated[str, msgspec.Meta(max_length=MAX_MODEL_CHARACTERS)] = ""
    """The one to use where nobody has chosen. By default the first in its list that can chat."""
    check: bool = True
    """Ask for its models first, and keep it only if that works."""
    version: str | None = None
    """Of the provider that this replaces, or empty if it must replace none."""


class ProviderInfo(msgspec.Struct, frozen=True):
    name: str
    api: Api
    url: str
    """Empty for a shared one, except to admins."""
    machine_url: str
    """The base URL for a client of its format in a machine."""
    shared: bool
    built_in: bool
    """It is the one that takes the model key."""
    has_key: bool
    model: str
    overridden: bool
    """It is shared, and the user's own of that name is used in its place."""
    version: str


class RequestField(msgspec.Struct, frozen=True):
    """A field of a model request that this version of roost does not know."""

    name: str
    passed: bool
    refused_at: float | None
    """When it was last refused, since the server started."""


class ModelUsage(msgspec.Struct, frozen=True):
    model: str
    payer: Payer
    requests: int
    input_tokens: int
    output_tokens: int
    cache_write_tokens: int
    cache_read_tokens: int


class UsageReport(msgspec.Struct, frozen=True):
    user_id: str
    month: str
    """`YYYY-MM`, in UTC."""
    budget_tokens: int | None
    """None is unlimited."""
    spent_tokens: int
    """What counts against the budget: tokens on the server's key, with cache reads at a tenth."""
    models: list[ModelUsage]
    own_budget: bool
    """An admin put a budget in place of the server's default."""
    version: str
    """Of the budget."""


class NewBudget(Budget, frozen=True):
    version: str | None = None
    """The version that this was made from. If the budget has changed since, the answer is 409."""


class DefaultBudget(msgspec.Struct, frozen=True):
    tokens: int | None
    """What holds: the smaller of the setting and an admin's choice. None is unlimited."""
    configured_tokens: int | None
    """From the server's settings."""
    version: str
