-- Books time on a shared timeline. The key holds the microsecond at which it is next free.

local micros = tonumber(clock[1]) * 1e6 + tonumber(clock[2])
local start = math.max(micros, number(call('GET', key('pace', args.name))))
local free = math.max(micros, start + args.micros)
call('SET', key('pace', args.name), string.format('%d', free), 'PX', math.ceil((free - micros) / 1000) + 1000)
return ok(start - micros)
