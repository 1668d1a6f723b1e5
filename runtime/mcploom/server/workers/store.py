"""Tasks in Redis."""

from mcploom.server.workers.bus import LEASE, Bus

_SAVE = """
    if redis.call('HGET', KEYS[1], 'is_over') == '1' then return 0 end
    redis.call('HSET', KEYS[1], 'record', ARGV[1], 'is_over', ARGV[2])
    redis.call('PEXPIREAT', KEYS[1], ARGV[3])
    return 1
"""
_COMMAND_LIFE = 600


class RedisStore:
    def __init__(self, bus: Bus) -> None:
        self.worker = bus.worker
        self._redis = bus.redis
        self._key = bus.key

    def save(self, id: str, data: bytes, expires: float, is_over: bool) -> bool:
        return bool(
            self._redis.eval(_SAVE, 1, self._key("task", id), data, int(is_over), int(expires * 1000))
        )

    def load(self, id: str) -> bytes | None:
        data: bytes | None = self._redis.hget(self._key("task", id), "record")
        return data

    def is_alive(self, worker: str) -> bool:
        if worker == self.worker or self._redis.exists(self._key("alive", worker)):
            return True
        # Leases run out while Redis is down, so after a restart the workers get time to renew them.
        return bool(self._redis.info("server")["uptime_in_seconds"] <= LEASE)

    def post(self, worker: str, command: bytes) -> None:
        key = self._key("commands", worker)
        self._redis.pipeline().rpush(key, command).expire(key, _COMMAND_LIFE).execute()

    def collect(self) -> list[bytes]:
        key = self._key("commands", self.worker)
        commands: list[bytes] = self._redis.pipeline().lrange(key, 0, -1).delete(key).execute()[0]
        return commands

    def close(self) -> None:
        """The bus owns the connections."""
