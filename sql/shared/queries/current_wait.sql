SELECT wait FROM pgqueue.job WHERE id = :id AND state || '' IN ('pending', 'scheduled') AND coalesce(wait, '') <> ''
