-- Adds pairs of name and amount to the counts in KEYS[1]. KEYS[2] marks the write, so that a resend adds nothing.

if not redis.call('SET', KEYS[2], '', 'NX', 'EX', 60) then return 0 end
for i = 1, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) end
return 1
