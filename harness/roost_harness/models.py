"""The models that are offered by name. A test holds them to the SDK's list; any other name is accepted too."""

MODELS = ("claude-opus-5-6", "claude-sonnet-5-6", "claude-fable-5-2", "claude-haiku-5-5")
DEFAULT_MODEL = "claude-sonnet-5-6"
