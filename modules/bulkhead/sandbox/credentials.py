"""The sandbox's access keys. Each spells out its account, so it outlasts a restart and a reset."""

MANAGEMENT_ACCOUNT_ID = "123456789012"  # moto's default
SECRET_KEY = "sandbox"

_PREFIX = "SANDBOX0"  # with an account's ID, the 20 characters of a real key


def access_key(account_id: str) -> str:
    return _PREFIX + account_id


def account_of(key: str) -> str | None:
    return key.removeprefix(_PREFIX) if key.startswith(_PREFIX) else None
