DELETE FROM pgqueue.tag WHERE id = ANY(:ids)
