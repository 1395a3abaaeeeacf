"""Compiling and sampling. Every use of a library's private names is here."""
