"""Every stored value is encrypted, with the key that protects Airflow's Connections."""

from __future__ import annotations

from airflow.models.crypto import get_fernet
from cryptography.fernet import InvalidToken

from airflow_blocked.core.protocol import Refusal

_PREFIX = "fernet:"


class Sealing:
    def seal(self, text: str | None) -> str | None:
        return None if text is None else _PREFIX + get_fernet().encrypt(text.encode()).decode()

    def unseal(self, stored: str | None) -> str | None:
        if stored is None or not stored.startswith(_PREFIX):
            return stored
        try:
            return get_fernet().decrypt(stored.removeprefix(_PREFIX).encode()).decode()
        except InvalidToken:
            raise Refusal(
                "A stored result was encrypted with a key that [core] fernet_key no longer lists."
            ) from None
