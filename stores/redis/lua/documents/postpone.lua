-- ARGV: name, milliseconds, keys.
local due = digits(now_millis() + ARGV[2])
for at = 3, #ARGV do
  redis.call('ZADD', unembedded, 'XX', due, ARGV[at])
end
redis.call('ZADD', to_embed, 'XX', 'LT', due, ARGV[1])
