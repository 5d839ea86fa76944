"""The version of gbdtlaunch."""

__version__ = "0.1.0"
