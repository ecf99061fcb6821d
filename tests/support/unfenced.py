"""`support.hooked`, on a worker whose commits check neither the lease nor the log's position.

For showing that the audit can fail. Only a worker may import this.
"""

import hashlib

from airwing.stores.redis.scripts import _script
from support.hooked import agents as agents

_FENCE = "job.token ~= args.token or position ~= tonumber(args.position)"

_commit = _script("commit")
assert _FENCE in _commit.source
_commit.source = _commit.source.replace(_FENCE, "false")
_commit.sha = hashlib.sha1(_commit.source.encode()).hexdigest()
