-- Records that a deleted scope's rows are gone. If a copy could still come after `began`, they are deleted again later.

call('HDEL', marker('files', args.scope))
if number(call('ZSCORE', key('archive-garbage'), args.scope)) <= tonumber(args.began) then
  call('ZREM', key('archive-garbage'), args.scope)
end
return ok()
