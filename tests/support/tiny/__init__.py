"""Guests of a few instructions. Each architecture's module has the same names."""
import importlib

from support.host import MACHINE

guest = importlib.import_module(f"{__name__}.{MACHINE}")
