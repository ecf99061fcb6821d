-- ARGV: the most names. Returns the collections that are due to be looked at.
return redis.call('ZRANGEBYSCORE', to_embed, '-inf', digits(now_millis()), 'LIMIT', '0', ARGV[1])
