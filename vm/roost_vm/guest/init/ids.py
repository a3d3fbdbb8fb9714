"""How the ids that the user's programs see relate to the kernel's.

Those programs run in a user namespace whose ids are shifted, so their root is nobody to the kernel. The user's disk
is mounted for them with the same shift, and so holds ordinary ids.
"""

from roost_vm.image import layout

SHIFT = 1_000_000
COUNT = 1_000_000
THEIR_ROOT = SHIFT
THEIR_USER = SHIFT + layout.USER_ID
THEIR_TTY_GROUP = SHIFT + 5
