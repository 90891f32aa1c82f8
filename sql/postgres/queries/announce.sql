SELECT count(pgqueue.announce(queue, lane)) FROM @rows(notice, queue text, lane text)
