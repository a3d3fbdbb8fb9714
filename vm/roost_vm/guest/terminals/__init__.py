"""Terminals: PTYs that outlive their viewers, each with a screen that can be redrawn exactly."""

from roost_vm.guest.terminals.services import install

__all__ = ["install"]
