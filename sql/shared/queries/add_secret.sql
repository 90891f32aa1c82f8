INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value) ON CONFLICT DO NOTHING
