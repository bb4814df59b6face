"""The release. No metadata can give it, because two distributions contain this package."""

__version__ = "0.4.0"
