"""Shipping what an agent changed: git in the machine, and pull requests at the forge."""
