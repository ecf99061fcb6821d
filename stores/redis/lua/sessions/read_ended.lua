-- A page of a group's ended jobs, and whether the archive may have some that belong in it.

local group = call('HMGET', key('group', args.name), 'archived', 'archived_until')
local from = '(' .. args.after
local page = call('ZRANGEBYSCORE', key('ended', args.name), from, '+inf', 'WITHSCORES', 'LIMIT', 0, args.limit)
return ok(page, (number(group[1]) > 0 and number(group[2]) > tonumber(args.after)) and 1 or 0)
