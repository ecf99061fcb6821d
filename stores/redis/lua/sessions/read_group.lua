local name = args.name
local in_archive = number(call('HGET', key('group', name), 'archived'))
local jobs, ended = call('ZCARD', key('by-group', name)), call('ZCARD', key('ended', name))
return ok(call('HGETALL', key('group', name)), jobs + in_archive, ended + in_archive)
