"""Names and seeds that are the same for the same JSON values, in any process."""

import hashlib
import json


def content_hash(*content: object) -> str:
    return hashlib.blake2b(json.dumps(content).encode(), digest_size=16).hexdigest()


def content_seed(*content: object) -> int:
    return int(content_hash(*content), 16)
