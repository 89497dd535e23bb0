CREATE SCHEMA IF NOT EXISTS tidegate;

CREATE TABLE tidegate.layout (version integer NOT NULL);
INSERT INTO tidegate.layout VALUES (1);

-- A name can be too long for an index, so a series is found by a hash of its three names.
CREATE TABLE tidegate.series (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key     bytea NOT NULL UNIQUE,
    gateway text NOT NULL,
    device  text NOT NULL,
    point   text NOT NULL
);
CREATE INDEX ON tidegate.series (gateway);

CREATE TABLE tidegate.samples (
    time        timestamptz NOT NULL,
    series      integer NOT NULL,
    ts_unsynced boolean NOT NULL,
    value       numeric,
    text        text,
    error       text
);
CREATE INDEX ON tidegate.samples (series, time);

CREATE VIEW tidegate.readings AS
SELECT gateway, time, device, point, value, text, error, ts_unsynced
FROM tidegate.samples JOIN tidegate.series ON series.id = samples.series;

CREATE TABLE tidegate.events (
    gateway     text NOT NULL,
    time        timestamptz NOT NULL,
    device      text NOT NULL,
    type        text NOT NULL,
    data        jsonb NOT NULL,
    errors      jsonb,
    ts_unsynced boolean NOT NULL
);
CREATE INDEX ON tidegate.events (gateway, time);

CREATE TABLE tidegate.set_aside (
    gateway text NOT NULL,
    stored  timestamptz NOT NULL,
    reason  text NOT NULL,
    record  text NOT NULL
);

CREATE TABLE tidegate.gaps (
    noticed       timestamptz NOT NULL DEFAULT now(),
    reason        text NOT NULL,
    messages      bigint,
    stored_after  timestamptz,
    stored_before timestamptz
);

-- How far each stream has been copied. A stream is known by when it was created, in Unix nanoseconds.
CREATE TABLE tidegate.streams (
    created   bigint PRIMARY KEY,
    sequence  bigint NOT NULL,
    stored_ns bigint NOT NULL,
    checked   timestamptz NOT NULL DEFAULT now()
);

CREATE VIEW tidegate.progress AS
SELECT to_timestamp(nullif(stored_ns, 0) / 1e9) AS stored, checked FROM tidegate.streams ORDER BY checked DESC LIMIT 1;

-- The records that have been copied, as runs of consecutive numbers that neither overlap nor touch.
CREATE TABLE tidegate.copied (
    gateway   text NOT NULL,
    epoch     bigint NOT NULL,
    first_seq bigint NOT NULL,
    last_seq  bigint NOT NULL,
    PRIMARY KEY (gateway, epoch, last_seq)
);
