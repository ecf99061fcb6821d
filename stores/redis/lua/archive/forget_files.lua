-- Records that the archive has none of a scope's files any more.

call('HDEL', marker('files', args.scope))
return ok()
