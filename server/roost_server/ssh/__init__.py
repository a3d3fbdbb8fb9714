"""The SSH front door."""

import warnings

# asyncssh names DSA's types as it loads, which would print five warnings at each start. roost accepts no DSA key.
warnings.filterwarnings("ignore", "DSA is deprecated", module="asyncssh")
