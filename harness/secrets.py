"""New secrets for ``docker-compose.yaml``, in the form of a ``.env`` file. It needs only Python."""

from __future__ import annotations

import base64
import secrets


def generate() -> dict[str, str]:
    names = ("ADMIN_PASSWORD", "POSTGRES_PASSWORD", "API_SECRET_KEY", "JWT_SECRET")
    fernet_key = base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()
    return {**{name: secrets.token_hex(32) for name in names}, "FERNET_KEY": fernet_key}


if __name__ == "__main__":
    for name, value in generate().items():
        print(f"{name}={value}")
