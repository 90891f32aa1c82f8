INSERT INTO pgqueue.encryption (name, value) VALUES ('secret', :value)
