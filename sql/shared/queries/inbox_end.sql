SELECT coalesce(max(id), 0) FROM pgqueue.settler_inbox
