"""Where to connect or listen."""

import re
from typing import NamedTuple

from usreg.errors import InputError

LOOPBACK = "127.0.0.1"
_HOST = r"(?:[\w-]{1,63}\.)*[\w-]{1,63}"
_FORM = re.compile(rf"(?:\[(?P<ipv6>[\w:%]{{2,63}})\]:|(?P<host>{_HOST}):)?(?P<port>\d{{1,5}})", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """HOST:PORT, or a port alone, which is then on this computer's loopback address."""
        if not (found := _FORM.fullmatch(text)) or int(found["port"]) > 65535:
            raise InputError(f"expected an address like 18944, scanner:18944 or [::1]:18944, got {text}")
        return cls(found["ipv6"] or found["host"] or LOOPBACK, int(found["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
