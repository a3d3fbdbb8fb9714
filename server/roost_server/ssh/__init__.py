"""The SSH front door."""

import warnings

from cryptography.utils import CryptographyDeprecationWarning

with warnings.catch_warnings():
    # It names DSA's types as it loads, which would print five warnings at each start. roost accepts no DSA key.
    warnings.simplefilter("ignore", CryptographyDeprecationWarning)
    import asyncssh  # noqa: F401
