openapi: 3.1.0
info:
  title: Outseal
  version: '1'
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    Runs untrusted code in fresh containers, and keeps what it leaves in a signed store.
    `docs/reference/server.md` has the scope of tokens and the server's limits.

    - An unknown field or query parameter is refused. Pass over those that you do not know in an
      answer, and take an unknown `status` as a failure.
    - A slash in a REF or a channel's name is written `%2F` in a path.
    - A listing has more for as long as `next` is not null, even after a short or empty page.
    - Every GET also takes HEAD.
    - A download that meets damage after its first byte is broken off.
security:
  - token: []
paths:
  /v1/runs:
    post:
      operationId: run
      summary: Run a command or a cell in a new container, or in a session
      description: |
        A command that fails is an outcome and no error: read `status` and `exit_code`.
        The run goes on if the caller hangs up.
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Order'}
            examples:
              command: {value: {argv: [sh, -c, echo hello > out.txt], channel: job}}
              cell: {value: {cell: "total = 6 * 7\ntotal", channel: job}}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '202':
          description: |
            `wait` was false. The run is on disk now, and will get an entry whatever happens:
            `failed` if it cannot start, and `interrupted` if the server dies first.
          headers:
            Location: {required: true, schema: {type: string}}
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}
    get:
      operationId: listRuns
      summary: List all entries in view, newest first
      parameters:
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Cursor'
        - $ref: '#/components/parameters/Label'
        - $ref: '#/components/parameters/Status'
        - $ref: '#/components/parameters/Kind'
        - $ref: '#/components/parameters/FinishedSince'
        - $ref: '#/components/parameters/Grep'
        - $ref: '#/components/parameters/NamedDigest'
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EntryPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/queue:
    get:
      operationId: listQueue
      summary: List the runs in view that are queued or running
      description: |
        It has the runs of every process that uses the store, and not only the server's own.
      parameters:
        - name: argv
          in: query
          description: With each run's `argv`
          schema: {type: boolean, default: false}
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EntryPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}:
    get:
      operationId: show
      summary: Show an entry, or a run that has not ended
      description: |
        A run that has not ended is found only by its whole id, whichever process started it.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: wait
          in: query
          description: Answer only once it has ended
          schema: {type: boolean, default: false}
      responses:
        '200':
          description: The entry
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/runs/{ref}/events:
    get:
      operationId: follow
      summary: Follow a run's output as server-sent events
      description: |
        Events `stdout` and `stderr` have `{"text": ...}`, and the exact bytes as `base64` too if
        they are not UTF-8. The last event is `end`, with the run object.

        All output so far comes first, up to 64 MiB of each stream. For a run that has ended, the
        logs that were kept are sent, stdout before stderr. If one was cut, its mark stands for
        the missing bytes, and the ids jump over them.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: Last-Event-ID
          in: header
          description: To go on after this event, or from 0. An id counts the bytes of the two streams
          schema: {type: string, pattern: '^(0|[0-9]{1,15}-[0-9]{1,15})$'}
      responses:
        '200':
          description: The stream
          content:
            text/event-stream:
              schema:
                description: Each event
                type: object
                required: [event, id, data]
                properties:
                  event: {type: string, examples: [stdout, stderr, end]}
                  id: {type: string, pattern: '^[0-9]+-[0-9]+$'}
                  data: {type: string, contentMediaType: application/json}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/seal:
    post:
      operationId: seal
      summary: Finish the seal of a run whose outbox was kept
      description: |
        The answer is a new entry with the run's own outcome and files. The channel moves only if
        its head is the same as when the run began. A repeated request gets the same entry.
        A run that has no kept outbox gets 409.
      parameters:
        - $ref: '#/components/parameters/Ref'
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/runs/{ref}/cancel:
    post:
      operationId: cancel
      summary: Cancel a run, and wait until it has ended
      description: |
        What the code had written is sealed, or is kept for `seal` if that takes more than 5 s.
        A run that had not started moves no channel.
        One that has ended is left as it is.
      parameters:
        - $ref: '#/components/parameters/Ref'
      responses:
        '200':
          description: The entry
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/runs/{ref}/input:
    post:
      operationId: sendInput
      summary: Write to the stdin of a session's command, or resize its terminal
      description: |
        The command must have been started by this caller, with `stream_stdin` or `terminal`. The
        answer waits while the command does not read. Until then, another request gets 429, unless
        it only resizes. Bytes that stdin has had already are passed over, so a request may be
        repeated. A gap gets 409.
      parameters:
        - $ref: '#/components/parameters/Ref'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Input'}
            example: {offset: 0, base64: aGVsbG8K}
      responses:
        '200':
          description: It was passed on, or the command takes no more
          content:
            application/json:
              schema:
                type: object
                required: [offset, open]
                properties:
                  offset:
                    type: integer
                    description: >-
                      How many bytes stdin has had. Once the run has ended, it is the request's own
                  open: {type: boolean, description: Whether stdin takes more}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/stdout:
    get:
      operationId: readStdout
      summary: Download the exact stdout that was kept
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Range'
        - $ref: '#/components/parameters/IfRange'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Log'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/Unchanged'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '416': {$ref: '#/components/responses/BadRange'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/stderr:
    get:
      operationId: readStderr
      summary: Download the exact stderr that was kept
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Range'
        - $ref: '#/components/parameters/IfRange'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Log'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/Unchanged'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '416': {$ref: '#/components/responses/BadRange'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/files:
    get:
      operationId: listFiles
      summary: List one folder of a state
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Tree'
        - $ref: '#/components/parameters/Within'
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Cursor'
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/FilePage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/files/{path}:
    get:
      operationId: readFile
      summary: Download a file of a state
      description: |
        Links are not followed. The whole file is checked against its digest even for a range,
        and the last byte is sent only if that holds.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Tree'
        - $ref: '#/components/parameters/Path'
        - $ref: '#/components/parameters/Range'
        - $ref: '#/components/parameters/IfRange'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/Unchanged'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '416': {$ref: '#/components/responses/BadRange'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/changes:
    get:
      operationId: listChanges
      summary: List all that an entry changed
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Tree'
        - $ref: '#/components/parameters/Since'
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Cursor'
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChangePage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/patch:
    get:
      operationId: readPatch
      summary: Download the change to the outbox as a patch that `git apply` accepts
      description: |
        The patch is not signed. `outseal diff --patch --remote` makes it from signed objects.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Since'
        - $ref: '#/components/parameters/Within'
        - $ref: '#/components/parameters/WithIgnored'
      responses:
        '200': {$ref: '#/components/responses/Unsigned'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/patch/left-out:
    get:
      operationId: listLeftOut
      summary: List the changed paths that the patch leaves out
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Since'
        - $ref: '#/components/parameters/Within'
        - $ref: '#/components/parameters/WithIgnored'
      responses:
        '200':
          description: The first paths, and the number of all of them
          content:
            application/json:
              schema:
                type: object
                required: [items, count]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/PathReason'}}
                  count: {type: integer}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/script:
    get:
      operationId: readScript
      summary: Download the code that a run's command ran
      description: |
        The script is the request's `code`, an input that the command runs, or the stdin of an
        interpreter that was given no file. The answer is 404 if all of the code is in `argv`, or if
        the script is empty, over 1 MiB, or no longer in the store.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Range'
        - $ref: '#/components/parameters/IfRange'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/Unchanged'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '416': {$ref: '#/components/responses/BadRange'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/outputs/{index}:
    get:
      operationId: readCellOutput
      summary: Download a picture, a table or anything else that a cell displayed
      description: |
        The bytes are the code's own, so they are sent as `application/octet-stream`. The run's
        `cell.outputs` has the type that the code gave them. The answer is 404 if the entry is not
        a cell, or if the output does not exist or is no longer in the store.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: index
          in: path
          required: true
          description: The output's place in `cell.outputs`, counted from 0
          schema: {$ref: '#/components/schemas/Number'}
          example: 0
        - $ref: '#/components/parameters/Range'
        - $ref: '#/components/parameters/IfRange'
        - $ref: '#/components/parameters/IfNoneMatch'
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        '206': {$ref: '#/components/responses/Part'}
        '304': {$ref: '#/components/responses/Unchanged'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '416': {$ref: '#/components/responses/BadRange'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/tar:
    get:
      operationId: readTar
      summary: Download the signed artifact
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Tree'
        - name: state
          in: query
          description: The whole state, in place of what the entry added or changed
          schema: {type: boolean, default: false}
      responses:
        '200': {$ref: '#/components/responses/Tar'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/receipt:
    get:
      operationId: readReceipt
      summary: Download the receipt
      parameters:
        - $ref: '#/components/parameters/Ref'
      responses:
        '200':
          description: A Sigstore bundle
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Receipt'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/inclusion:
    get:
      operationId: proveInclusion
      summary: Prove that the entry is in the log
      description: |
        A client asks for this when a retired key signed the entry. It checks the proof against the
        `logRoot` of the entry in which a later key accepted the log.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: size
          in: query
          description: In the log as it was with this many entries. The default is the whole log
          schema: {$ref: '#/components/schemas/Number'}
      responses:
        '200':
          description: An RFC 6962 audit path
          content:
            application/json:
              schema:
                type: object
                required: [size, hashes]
                properties:
                  size: {type: integer}
                  hashes: {type: array, items: {type: string, pattern: '^[0-9a-f]{64}$'}}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/excerpt:
    get:
      operationId: readExcerpt
      summary: Download the objects that one read needs
      description: |
        For a client that believes only the receipt: a tar of `objects/HEX`, with which it can go
        from the signed digests to what it asked for.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - $ref: '#/components/parameters/Tree'
        - name: part
          in: query
          description: The read. For `cell-output`, `path` is the output's index
          schema:
            enum:
              [entry, summary, listing, file, tree, changes, patch, whole-patch, output, cell-output]
            default: entry
        - $ref: '#/components/parameters/Within'
        - $ref: '#/components/parameters/Since'
      responses:
        '200': {$ref: '#/components/responses/Tar'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/bundle:
    get:
      operationId: readBundle
      summary: Download a bundle of the whole lineage
      description: |
        It has the entry's files, and each step's receipt, code and network log. It is denied if any
        of the lineage is out of the token's scope. It never has values of variables that another
        caller or the operator set.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: complete
          in: query
          description: With every part. It fails if any of the lineage's content is gone
          schema: {type: boolean, default: false}
        - name: with
          in: query
          description: >-
            With these parts, as far as the store has them: inputs and stdin, stdout and stderr, the
            values of variables, home and root, and the files of earlier states
          schema:
            type: string
            pattern: '^(inputs|logs|env|home|states)(,(inputs|logs|env|home|states))*$'
        - name: since
          in: query
          description: With a proof that the log only grew from this many entries
          schema: {$ref: '#/components/schemas/Number'}
      responses:
        '200': {$ref: '#/components/responses/Tar'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/verification:
    get:
      operationId: verify
      summary: Have the server verify a lineage
      description: |
        This is the server's word. To check for yourself, verify the bundle.
      parameters:
        - $ref: '#/components/parameters/Ref'
        - name: require
          in: query
          description: What else must hold
          explode: false
          schema:
            type: array
            minItems: 1
            items: {enum: [success, all-success, no-network, pinned-image, fresh, hermetic, complete]}
        - name: history
          in: query
          description: Also check the channel's entries that are not in the lineage, such as those rolled back
          schema: {type: boolean, default: false}
      responses:
        '200':
          description: The verdict, good or bad
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Verdict'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/runs/{ref}/report:
    get:
      operationId: readReport
      summary: Draw a lineage as one page, with no script
      parameters:
        - $ref: '#/components/parameters/Ref'
      responses:
        '200':
          description: The page
          content:
            text/html:
              schema: {type: string}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/channels:
    get:
      operationId: listChannels
      summary: List the channels in view, by name
      parameters:
        - $ref: '#/components/parameters/Limit'
        - name: cursor
          in: query
          description: The last page's `next`
          schema: {$ref: '#/components/schemas/ChannelName'}
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChannelPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/channels/{channel}/history:
    get:
      operationId: history
      summary: List a channel's entries, newest first
      description: |
        The history goes on through a rename, as far as the token's scope allows.
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Cursor'
        - $ref: '#/components/parameters/Label'
        - $ref: '#/components/parameters/Status'
        - $ref: '#/components/parameters/Kind'
        - $ref: '#/components/parameters/FinishedSince'
        - $ref: '#/components/parameters/Grep'
        - $ref: '#/components/parameters/NamedDigest'
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EntryPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/channels/{channel}/fork:
    post:
      operationId: fork
      summary: Start this new channel at another entry's state
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Fork'}
            example: {from: job}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/reset:
    post:
      operationId: reset
      summary: Give this channel another entry's state
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Reset'}
            example: {to: job}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/merge:
    post:
      operationId: merge
      summary: Merge another entry's outbox into this channel
      description: |
        It is a three-way merge from their common ancestor. On a conflict nothing changes, and the
        409 has `conflicts`.
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Fork'}
            example: {from: job}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/drop:
    post:
      operationId: drop
      summary: Remove this channel
      description: |
        Its entries stay readable by id until they are pruned. A channel that has a live run or a
        session gets 409.
      parameters:
        - $ref: '#/components/parameters/RemovedChannel'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Drop'}
            example: {}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/rename:
    post:
      operationId: rename
      summary: Give this channel a name that no channel has
      description: |
        The answer is the `rename` entry on the new name. The token needs both names in its scope.
        A channel that has a live run or a session gets 409.
      parameters:
        - $ref: '#/components/parameters/RemovedChannel'
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/Rename'}
            example: {to: renamed}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/files:
    post:
      operationId: putTar
      summary: Unpack a tar into a channel
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/Label'
        - name: to
          in: query
          description: The folder of the outbox that gets the files, if not its top
          schema: {$ref: '#/components/schemas/Text'}
        - name: delete
          in: query
          description: Remove what the tar lacks, except what the stored ignore files of git ignore
          schema: {type: boolean, default: false}
        - name: within
          in: query
          description: With `delete`, remove files only inside these top-level folders of the tar
          schema: {$ref: '#/components/schemas/Texts'}
        - name: exclude
          in: query
          description: With `delete`, spare what matches these patterns, written as in .gitignore
          schema: {$ref: '#/components/schemas/Texts'}
        - name: all
          in: query
          description: With `delete`, do not spare what git ignores
          schema: {type: boolean, default: false}
      requestBody: {$ref: '#/components/requestBodies/Tar'}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/files/{path}:
    put:
      operationId: putFile
      summary: Write one file into a channel
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/Path'
        - $ref: '#/components/parameters/IdempotencyKey'
        - $ref: '#/components/parameters/Label'
        - name: executable
          in: query
          description: Give it mode 0755, and not 0644. `keep` gives it the mode of the file that it replaces
          schema: {type: string, enum: ['true', 'false', keep], default: 'false'}
      requestBody:
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/sessions:
    post:
      operationId: startSession
      summary: Keep one container alive on a channel
      description: |
        The answer comes once the container is ready. The session's id is that of the entry which
        records its start. A command is a request to `/v1/runs` with `channel` and `session`.
        A request that is repeated with its key gets the same session, or 404 once that has ended.
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: '#/components/schemas/SessionStart'}
            example: {channel: web, publish: ['8000']}
      responses:
        '200': {$ref: '#/components/responses/Session'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}
    get:
      operationId: listSessions
      summary: List the live sessions in view, by channel
      responses:
        '200':
          description: All of them
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SessionPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/channels/{channel}/session:
    get:
      operationId: showSession
      summary: Show a channel's live session
      parameters:
        - $ref: '#/components/parameters/Channel'
      responses:
        '200': {$ref: '#/components/responses/Session'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/session/stop:
    post:
      operationId: stopSession
      summary: End a channel's session, and wait until its files are sealed
      description: |
        The answer is the entry that records the session's end.
      parameters:
        - $ref: '#/components/parameters/Channel'
        - $ref: '#/components/parameters/SessionId'
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/channels/{channel}/session/ports/{port}:
    get:
      operationId: openTunnel
      summary: Open one connection to a port that the session publishes
      description: |
        It needs a token that can write, and that the policy allows every grant of the session.
        With the headers `Connection: Upgrade` and `Upgrade: outseal-tunnel`, the answer is 101.
        Without them, only the checks are made.

        After the 101, each direction is a series of frames. A frame is a size in two big-endian
        bytes, and then that many bytes. A size of 0 ends that direction. The client must not send
        before it has the 101. If nothing listens on the port, the server closes the connection.
      parameters:
        - $ref: '#/components/parameters/Channel'
        - name: port
          in: path
          required: true
          schema: {type: integer, minimum: 1, maximum: 65535}
          example: 8000
        - $ref: '#/components/parameters/SessionId'
      responses:
        '101':
          description: The tunnel is open
          headers:
            Upgrade: {required: true, schema: {const: outseal-tunnel}}
        '200': {$ref: '#/components/responses/Session'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/uploads:
    post:
      operationId: upload
      summary: Store a tar on no channel
      description: |
        A run can then take any of it as the input `@ID:PATH`.
      parameters:
        - $ref: '#/components/parameters/IdempotencyKey'
      requestBody: {$ref: '#/components/requestBodies/Tar'}
      responses:
        '200': {$ref: '#/components/responses/Run'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '409': {$ref: '#/components/responses/Conflict'}
        '413': {$ref: '#/components/responses/TooLarge'}
        '415': {$ref: '#/components/responses/Encoded'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/grants:
    get:
      operationId: listGrants
      summary: List the runs that had grants, each with its `connections`
      parameters:
        - name: of
          in: query
          description: Only this channel, or this entry
          schema: {$ref: '#/components/schemas/Ref'}
        - name: since
          in: query
          description: Only from this date, or for this long past
          schema: {type: string, examples: [2h]}
        - $ref: '#/components/parameters/Limit'
        - $ref: '#/components/parameters/Cursor'
      responses:
        '200':
          description: A page
          content:
            application/json:
              schema: {$ref: '#/components/schemas/EntryPage'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '404': {$ref: '#/components/responses/NotFound'}
        '422': {$ref: '#/components/responses/Invalid'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /v1/checkpoint:
    get:
      operationId: checkpoint
      summary: Sign the log as it is now
      responses:
        '200':
          description: The checkpoint
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Checkpoint'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/key:
    get:
      operationId: key
      summary: Show the public key
      responses:
        '200':
          description: The key
          content:
            application/json:
              schema: {$ref: '#/components/schemas/Key'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/signers:
    get:
      operationId: signers
      summary: Show which log each key belongs to, and which keys are retired
      description: |
        For a client that holds several keys. A token with a prefix gets no samples, and only the
        rotations of the server's own log.
      responses:
        '200':
          description: Receipts that the client checks for itself
          content:
            application/json:
              schema:
                type: object
                required: [signer, origin, rotations, samples]
                properties:
                  signer: {type: string, description: The id of the server's present key}
                  origin: {type: string, description: The origin of its log}
                  rotations:
                    description: Both halves of each rotation, logged or imported
                    type: array
                    items: {$ref: '#/components/schemas/Receipt'}
                  samples:
                    description: The log's last entry, and one imported entry of each signer
                    type: array
                    items: {$ref: '#/components/schemas/Receipt'}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: Download this document
      responses:
        '200':
          description: The document
          content:
            application/yaml: {}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

  /healthz:
    get:
      operationId: health
      summary: Say whether runs are being taken
      security: []
      responses:
        '200':
          description: They are
          content:
            application/json:
              schema: {type: object, required: [status], properties: {status: {const: ok}}}
        '400': {$ref: '#/components/responses/Malformed'}
        '503': {$ref: '#/components/responses/Unavailable'}

  /metrics:
    get:
      operationId: metrics
      summary: Counters for Prometheus
      description: |
        It needs a token with no prefix, which may be read-only.
      responses:
        '200':
          description: Prometheus's text format
          content:
            text/plain:
              schema: {type: string}
        '400': {$ref: '#/components/responses/Malformed'}
        '401': {$ref: '#/components/responses/Unauthorized'}
        '403': {$ref: '#/components/responses/Denied'}
        '429': {$ref: '#/components/responses/Busy'}
        '500': {$ref: '#/components/responses/Fault'}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: From `outseal token create`. On a unix socket, the server's own user needs none

  parameters:
    Ref:
      name: ref
      in: path
      required: true
      schema: {$ref: '#/components/schemas/Ref'}
      example: job
    Channel:
      name: channel
      in: path
      required: true
      schema: {$ref: '#/components/schemas/ChannelName'}
      example: job
    RemovedChannel:
      name: channel
      in: path
      required: true
      schema: {$ref: '#/components/schemas/ChannelName'}
      example: attempt
    Path:
      name: path
      in: path
      required: true
      description: Within the outbox, or the `tree` that is read. Its slashes need no escaping
      schema: {type: string, minLength: 1, pattern: '^[^\x00]*$'}
      example: out.txt
    Within:
      name: path
      in: query
      description: Within the tree, if not its top
      schema: {$ref: '#/components/schemas/Text'}
    Tree:
      name: tree
      in: query
      description: >-
        Which of the state's trees to read. One that the state does not have reads as empty. A tar of
        `home` or `root` needs `state`
      schema: {enum: [outbox, home, root], default: outbox}
    Since:
      name: since
      in: query
      description: The entry to compare with, if not the parent
      schema: {$ref: '#/components/schemas/Ref'}
    WithIgnored:
      name: all
      in: query
      description: Also the new files that the state's .gitignore files ignore
      schema: {type: boolean, default: false}
    Label:
      name: label
      in: query
      description: Each is KEY=VALUE. A write signs these labels, and a listing has the entries with all of them
      schema:
        type: array
        items: {type: string, pattern: '^[A-Za-z0-9._/-]{1,64}=[^\x00]{0,256}$'}
    Status:
      name: status
      in: query
      description: Only the entries with this status. `success` is an exit with 0, and `unsuccessful` is the rest
      schema:
        enum:
          [success, unsuccessful, exited, signaled, timeout, memory_limit, outbox_limit, cancelled,
           secret_withheld, failed, interrupted]
    Kind:
      name: kind
      in: query
      description: Only the entries of this kind
      schema: {enum: [run, put, fork, reset, merge, drop, rename, import, key, prune]}
    FinishedSince:
      name: since
      in: query
      description: Only the entries that finished from this date on, or within this long past
      schema: {type: string, examples: [2h]}
    Grep:
      name: grep
      in: query
      description: Only the runs whose command or script contains this text
      schema: {$ref: '#/components/schemas/Text'}
    NamedDigest:
      name: digest
      in: query
      description: Only the entries whose receipt has this SHA-256, or has too many files to list them all
      schema: {type: string, pattern: '^[0-9a-f]{64}$'}
    SessionId:
      name: id
      in: query
      description: The whole id of the session that is meant. If the channel has another, the answer is 404
      schema: {$ref: '#/components/schemas/Ref'}
    Limit:
      name: limit
      in: query
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
    Cursor:
      name: cursor
      in: query
      description: The last page's `next`
      schema: {type: string, pattern: '^[0-9]{1,15}$'}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        A request that is repeated with its key is carried out once, and gets the same entry, for
        as long as the store lasts. It must be the same byte for byte, or it is a conflict.
        A request that was refused does not use up its key.
      schema: {type: string, maxLength: 255, pattern: '^[!-~]([ -~]*[!-~])?$'}
    Range:
      name: Range
      in: header
      description: One range of bytes. Anything else gets the whole file
      schema: {type: string, examples: [bytes=0-3]}
    IfRange: {name: If-Range, in: header, schema: {type: string}}
    IfNoneMatch: {name: If-None-Match, in: header, schema: {type: string}}

  requestBodies:
    Tar:
      required: true
      description: |
        Plain, gzip or zstd. Files, folders and links are kept, with their modes. A plain tar may be
        followed by a list of what the client left out, which becomes the entry's `skipped`. The
        list is strings that each end in a NUL: the count, and then a path and a reason for each
        item. After it come its size, as four big-endian bytes, and the text `outseal-skipped`.
      content:
        application/x-tar:
          schema: {type: string, format: binary}

  responses:
    Run:
      description: The entry, which is on disk and signed
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Run'}
      links:
        show: {operationId: show, parameters: &made {ref: '$response.body#/id'}}
        files: {operationId: listFiles, parameters: *made}
        receipt: {operationId: readReceipt, parameters: *made}
        verification: {operationId: verify, parameters: *made}
    Session:
      description: The session, as `session start --json` prints it
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Session'}
      links:
        stop:
          operationId: stopSession
          parameters: {channel: '$response.body#/channel', id: '$response.body#/id'}
    Bytes:
      description: All of it, as an attachment
      headers:
        ETag: &tag
          description: Its digest
          required: true
          schema: {type: string, pattern: '^"sha256:[0-9a-f]{64}"$'}
      content: &bytes
        application/octet-stream:
          schema: {type: string, format: binary}
    Log:
      description: All of it, as an attachment. For a run that has not ended, it is the output so far
      headers:
        ETag:
          description: Its digest, once the run has ended
          required: false
          schema: {type: string, pattern: '^"sha256:[0-9a-f]{64}"$'}
      content: *bytes
    Unsigned:
      description: All of it, as an attachment
      content: *bytes
    Part:
      description: The range
      headers:
        ETag: *tag
        Content-Range: {required: true, schema: {type: string}}
      content: *bytes
    Unchanged:
      description: It has one of the tags in If-None-Match
      headers:
        ETag: *tag
    Tar:
      description: The tar, as an attachment
      content:
        application/x-tar:
          schema: {type: string, format: binary}
    Malformed:
      description: The request is not as this document says
      content: &problem
        application/problem+json:
          schema: {$ref: '#/components/schemas/Problem'}
    Unauthorized:
      description: The token is missing, wrong, expired or revoked
      headers:
        WWW-Authenticate: {required: true, schema: {type: string}}
      content: *problem
    Denied:
      description: The token, the policy or the operator does not allow it
      content: *problem
    NotFound:
      description: It is absent, or out of the token's scope
      content: *problem
    Conflict:
      description: The request conflicts with the state of a channel, a run or an idempotency key
      content: *problem
    TooLarge:
      description: The body is over 8 MiB of JSON, or over the limit for uploads
      content: *problem
    Encoded:
      description: The body has a Content-Encoding
      content: *problem
    BadRange:
      description: The range lies past the end
      content: *problem
    Invalid:
      description: It has the right form but cannot be done, as with a broken tar
      content: *problem
    Busy:
      description: The caller has its share of the queue, the open requests, the downloads or the disk. Nothing was done
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content: *problem
    Fault:
      description: The server failed, or its store is damaged
      content: *problem
    Unavailable:
      description: The server is draining, or its host cannot do it
      content: *problem

  schemas:
    Text: {type: string, pattern: '^[^\x00]*$'}
    Texts: {type: array, items: {$ref: '#/components/schemas/Text'}}
    Name: {type: string, pattern: '^[^=\x00]+$'}
    Number: {type: integer, minimum: 0, maximum: 999999999999999}
    Id: {type: string, pattern: '^run_[0-9a-f]{24}$'}
    Digest: {type: string, pattern: '^sha256:[0-9a-f]{64}$'}
    DigestOrNull: {type: [string, 'null'], pattern: '^sha256:[0-9a-f]{64}$'}
    Time: {type: string, format: date-time}
    Link:
      description: An entry's id, or its digest if it is out of the token's scope
      type: [string, 'null']
    Ref:
      description: >-
        A channel's head, `CHANNEL~N` for N heads back, an id or six digits of one, or an entry's
        digest or eight digits of one
      type: string
      pattern: '^([A-Za-z0-9._/-]{1,128}|sha256:[A-Za-z0-9._/-]{0,121})(~[0-9]*)?$'
    Labels:
      description: They are signed with the entry. A value has at most 256 bytes
      type: object
      maxProperties: 32
      propertyNames: {pattern: '^[A-Za-z0-9._/-]{1,64}$'}
      additionalProperties: {type: string, maxLength: 256, pattern: '^[^\x00]*$'}
    PathReason:
      type: object
      required: [path, reason]
      properties:
        path: {type: string}
        path_base64: {type: string, description: Only if the path is not UTF-8}
        reason: {type: string}
    ChannelName:
      type: string
      maxLength: 128
      pattern: '^(?!run_|sha256$)[A-Za-z0-9][A-Za-z0-9._-]*(/[A-Za-z0-9][A-Za-z0-9._-]*)*$'
    Amount:
      description: As its flag takes it, like "512M" or "90s"; or bytes, seconds or a count
      anyOf: [{$ref: '#/components/schemas/Text'}, {type: number}]
    Sent:
      oneOf:
        - type: object
          required: [text]
          additionalProperties: false
          properties:
            text: {type: string}
            executable: {$ref: '#/components/schemas/Executable'}
        - type: object
          required: [base64]
          additionalProperties: false
          properties:
            base64: {$ref: '#/components/schemas/Base64'}
            executable: {$ref: '#/components/schemas/Executable'}
    Executable:
      description: With `keep`, a file in `files` has the mode of the file that it replaces
      enum: [true, false, keep]
    Base64:
      type: string
      pattern: '^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?$'
    Content:
      anyOf: [{type: string}, {$ref: '#/components/schemas/Sent'}]

    Order:
      type: object
      oneOf: [{required: [argv]}, {required: [cell]}]
      additionalProperties: false
      properties:
        argv: {type: array, minItems: 1, items: {$ref: '#/components/schemas/Text'}}
        cell:
          $ref: '#/components/schemas/Text'
          description: >-
            Python to run as a notebook's cell, in place of `argv`. Its variables are kept in home
            for the next cell, so it needs `home` and `scratch`. Such a request has no `code`,
            `prefer_bash` or `terminal`
        channel: {$ref: '#/components/schemas/ChannelName'}
        from:
          $ref: '#/components/schemas/Ref'
          description: The state to start from. The channel, if there is one, must be new
        expect:
          $ref: '#/components/schemas/Ref'
          description: Refuse unless this is the channel's head
        atomic: {type: boolean, default: false, description: Move the channel only on exit 0}
        labels: {$ref: '#/components/schemas/Labels'}
        env: &env
          type: object
          description: The receipt has their names. Only this caller and the store's owner see the values
          propertyNames: {$ref: '#/components/schemas/Name'}
          additionalProperties: {$ref: '#/components/schemas/Text'}
        code:
          description: >-
            The program that the command runs, which is shown as /inbox/NAME. Unlike an input, it
            travels in every bundle. Without a name it is /inbox/code, and is also stdin unless the
            request has a `stdin`
          anyOf:
            - type: string
            - type: object
              additionalProperties: false
              oneOf: [{required: [text]}, {required: [base64]}]
              properties:
                name: {$ref: '#/components/schemas/Name'}
                text: {type: string}
                base64: {$ref: '#/components/schemas/Base64'}
                executable: {type: boolean}
        cwd:
          $ref: '#/components/schemas/Text'
          description: The folder to start in, which must exist. A relative path begins at /outbox
        prefer_bash:
          type: boolean
          default: false
          description: "`argv` begins with sh or bash, and bash runs if the container has it, or else sh"
        stdin: {$ref: '#/components/schemas/Content'}
        stdin_fails:
          type: boolean
          default: false
          description: With no `stdin` or `code`, reads of stdin fail and do not see an empty file
        inputs: &inputs
          type: object
          description: Each is /inbox/NAME, from `@REF[:PATH]`, a URL, or what is sent here
          propertyNames: {$ref: '#/components/schemas/Name'}
          additionalProperties:
            anyOf:
              - {type: string, pattern: '^(@|[Hh][Tt][Tt][Pp][Ss]?://)[^\x00]*$'}
              - $ref: '#/components/schemas/Sent'
        files:
          type: object
          description: |
            Written into the outbox first, by path. They are signed as a put, which is the run's
            parent. Nothing can come between the two, and only the run moves the channel.
          propertyNames: {minLength: 1, pattern: '^[^\x00]*$'}
          additionalProperties: {$ref: '#/components/schemas/Content'}
        limits: &limits
          type: object
          additionalProperties: false
          properties:
            timeout: {$ref: '#/components/schemas/Amount'}
            memory: {$ref: '#/components/schemas/Amount'}
            cpus: {$ref: '#/components/schemas/Amount'}
            pids: {$ref: '#/components/schemas/Amount'}
            outbox_size: {$ref: '#/components/schemas/Amount'}
            log_size: {$ref: '#/components/schemas/Amount'}
        grants: &grants
          type: object
          description: Only those that policy.json lists for the token
          additionalProperties: false
          properties:
            hosts: {$ref: '#/components/schemas/Texts'}
            read_hosts:
              $ref: '#/components/schemas/Texts'
              description: Hosts, or sets such as pypi, from which the code may only read
            gateways:
              type: object
              description: A URL for each name
              propertyNames: {$ref: '#/components/schemas/Name'}
              additionalProperties: {$ref: '#/components/schemas/Text'}
            mounts: {$ref: '#/components/schemas/Texts'}
            secrets:
              $ref: '#/components/schemas/Texts'
              description: >-
                Variables of the server. With NAME@HOST[:PORT] the code gets a placeholder, and the
                proxy adds the value to HTTPS requests for that host.
            writable_root:
              type: boolean
              description: Whether the code may write anywhere in its image, which must be pinned
        image: &image
          $ref: '#/components/schemas/Text'
          description: One that the server has already. A state that has a root pins its own.
        scratch: &scratch {type: boolean, default: true, description: "Whether /tmp, /var/tmp and /dev/shm are writable"}
        home: &home
          type: boolean
          default: true
          description: Whether the run sees /home/sandbox and seals it. It never does without scratch.
        wait: {type: boolean, default: true}
        session:
          $ref: '#/components/schemas/Text'
          description: >-
            The id of the channel's session, in which the command is to run. Such a request has no
            `from`, `expect`, `atomic`, `files`, `grants`, `image`, input from a URL, or limit other
            than `timeout`. Two commands that run at once cannot share the name of an input
        background:
          type: boolean
          default: false
          description: In a session, the default timeout is the session's lifetime
        stream_stdin:
          type: boolean
          default: false
          description: In a session, stdin comes from requests to `/v1/runs/{ref}/input`
        terminal:
          $ref: '#/components/schemas/Terminal'
          description: In a session, the command gets a terminal of this size, and all its output is stdout
    SessionStart:
      type: object
      required: [channel]
      additionalProperties: false
      properties:
        channel: {$ref: '#/components/schemas/ChannelName'}
        env: *env
        inputs: *inputs
        limits: *limits
        grants: *grants
        image: *image
        scratch: *scratch
        home: *home
        idle:
          $ref: '#/components/schemas/Text'
          description: End after this long with no command or connection. The default is "10m"
        lifetime:
          $ref: '#/components/schemas/Text'
          description: End after this long in any case. The default is "1h", or the policy's maximum if less
        publish:
          $ref: '#/components/schemas/Texts'
          description: The container's ports, like "8000". A private broker also takes "HOST_PORT:PORT"
    Terminal:
      description: COLUMNSxROWS, each from 1 to 65535
      type: string
      pattern: '^0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])x0*([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$'
      examples: [80x24]
    Input:
      type: object
      additionalProperties: false
      dependentRequired: {base64: [offset]}
      properties:
        offset:
          $ref: '#/components/schemas/Number'
          description: How many bytes of stdin came before these
        base64:
          $ref: '#/components/schemas/Base64'
          description: At most 256 KiB
        end: {type: boolean, default: false, description: Close stdin after these bytes}
        terminal: {$ref: '#/components/schemas/Terminal'}
    Fork:
      type: object
      required: [from]
      additionalProperties: false
      properties:
        from: {$ref: '#/components/schemas/Ref'}
    Reset:
      type: object
      required: [to]
      additionalProperties: false
      properties:
        to: {$ref: '#/components/schemas/Ref'}
    Drop: {type: object, additionalProperties: false}
    Rename:
      type: object
      required: [to]
      additionalProperties: false
      properties:
        to: {$ref: '#/components/schemas/ChannelName'}

    Entry:
      description: As `log --json` prints it. `docs/reference/commands.md` explains each field
      type: object
      required:
        [id, kind, channel, previous, parent, advanced, status, exit_code, signal, error, entry,
         artifact, state, home, root, caller, usage, labels, merged]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        kind: {type: string, examples: [run, put, fork, reset, merge, drop, rename, import, key, prune]}
        channel: {type: [string, 'null']}
        previous: {$ref: '#/components/schemas/Link'}
        parent: {$ref: '#/components/schemas/Link'}
        merged:
          $ref: '#/components/schemas/Link'
          description: The second parent of a merge
        renamed_from: {type: string, description: A rename has the old name}
        renamed_to: {type: string, description: The drop that a rename makes has the new name}
        labels: {$ref: '#/components/schemas/Labels'}
        advanced: {type: boolean}
        status:
          type: string
          examples:
            [queued, running, exited, signaled, timeout, memory_limit, outbox_limit, cancelled,
             secret_withheld,
             interrupted, failed]
        exit_code: {type: [integer, 'null']}
        signal: {type: [integer, 'null']}
        error: {type: [string, 'null']}
        entry: {$ref: '#/components/schemas/DigestOrNull'}
        artifact: {$ref: '#/components/schemas/DigestOrNull'}
        state: {$ref: '#/components/schemas/DigestOrNull'}
        home: {$ref: '#/components/schemas/DigestOrNull'}
        root: {$ref: '#/components/schemas/DigestOrNull'}
        caller: {type: [string, 'null']}
        usage:
          type: [object, 'null']
          required: [wall_ms, cpu_ms, peak_memory]
          properties:
            wall_ms: {type: integer}
            cpu_ms: {type: integer}
            peak_memory: {type: integer}
        argv: {type: array, items: {type: string}}
        started:
          anyOf: [{$ref: '#/components/schemas/Time'}, {type: 'null'}]
        finished: {$ref: '#/components/schemas/Time'}
        signer: {type: string}
        imported: {type: boolean}
        replays: {$ref: '#/components/schemas/Link'}
        grants:
          type: [array, 'null']
          items:
            type: object
            required: [kind]
            properties:
              kind:
                type: string
                examples:
                  [host, read_host, host_secret, gateway, url, mount, secret, writable_root,
                   session, publish]
        session:
          description: The id of the session that the entry came from, if it came from one
          anyOf: [{$ref: '#/components/schemas/Id'}, {type: 'null'}]
        session_event: {type: [string, 'null'], examples: [start, command, end]}
        session_ended:
          description: Why a session ended, in the entry of its end
          type: [string, 'null']
          examples: [stop, idle, lifetime, cancel, limit]
        pause:
          description: How a session's container was paused while its files were sealed
          type: [string, 'null']
          examples: [freezer, signals, incomplete, ended]
        network: {type: [object, 'null']}
        released: {type: integer, description: How many entries a prune released}
        connections: {type: array, items: {type: object}}
    Run:
      description: As `show --json` prints it. Until a run has ended, what is unknown is null
      $ref: '#/components/schemas/Entry'
      required: [stdout, stderr, cell, truncated, changes, skipped]
      properties:
        stdout: {type: string, description: Up to 64 KiB of head and tail}
        stderr: {type: string}
        cell:
          description: The result of a cell, or null for any other entry
          anyOf: [{$ref: '#/components/schemas/Cell'}, {type: 'null'}]
        unresolved:
          type: array
          items: {type: string}
          description: The first names that the code looked up without a grant
        truncated:
          type: object
          description: Whether each field leaves anything out. Only a cell that has ended has `cell`
          required: [stdout, stderr, changes]
          additionalProperties: {type: boolean}
        changes: {type: array, maxItems: 1000, items: {$ref: '#/components/schemas/Change'}}
        skipped:
          type: array
          maxItems: 1000
          items:
            type: object
            required: [path, reason]
            additionalProperties: {type: string}
        skipped_count: {type: integer}
        pruned: {type: boolean, description: If so its content may be gone}
        omitted:
          description: The parts that were left out of the bundle that brought it
          type: array
          items: {type: string, examples: [code, inputs, logs, env, home]}
        home_omitted:
          description: The run started with an empty home, since a bundle left out its parent's
          type: boolean
        code:
          description: The request's code, which is among the `inputs` too
          type: [object, 'null']
          required: [name, digest, size]
          properties:
            name: {type: string}
            digest: {$ref: '#/components/schemas/Digest'}
            size: {type: integer}
        logs: {type: object, required: [stdout, stderr]}
        limits: {type: object, additionalProperties: {type: object, required: [value, enforced]}}
        image: {type: object, required: [name, pinned]}
        engine: {type: [string, 'null']}
        runtime: {type: [string, 'null']}
        worker:
          type: [object, 'null']
          description: Where it ran, if that was in a cluster. The outcome is then that pod's word
          required: [namespace, pod, node, image]
          additionalProperties: {type: [string, 'null']}
        inputs:
          type: array
          items:
            type: object
            required: [name, type, digest, from]
            properties:
              runner: {const: true, description: The input is Outseal's own program that runs a cell}
        stdin: {$ref: '#/components/schemas/DigestOrNull'}
        env:
          description: Each is NAME=VALUE, or NAME=*** if the value is gone or is not this caller's
          type: array
          items: {type: string}
    Cell:
      description: >-
        All of this is the code's own claim, so treat it as hostile. It is empty, and
        `truncated.cell` is true, if the result was pruned or was left out of a bundle
      type: object
      required: [text, outputs, exception, restored, kept, lost]
      properties:
        text:
          description: The `repr` of the last expression, up to 64 KiB of head and tail
          type: [string, 'null']
        outputs:
          description: What the cell displayed. `/v1/runs/{ref}/outputs/{index}` has the bytes
          type: array
          maxItems: 100
          items:
            type: object
            required: [mime, digest, size]
            properties:
              mime: {type: string, examples: [image/png, text/html]}
              digest: {$ref: '#/components/schemas/Digest'}
              size: {type: integer}
        exception:
          type: [object, 'null']
          required: [name, message, traceback]
          properties:
            name: {type: string, examples: [KeyError]}
            message: {type: string}
            traceback: {type: string, description: It is on stderr too}
        restored:
          description: The variables that the cell started with
          type: array
          items: {type: string}
        kept:
          description: The variables that the next cell will have
          type: array
          items: {type: string}
        lost:
          description: The variables that could not be saved or restored
          type: array
          items:
            type: object
            required: [name, reason]
            properties:
              name: {type: string}
              reason: {type: string, examples: [an open file]}
    Change:
      type: object
      required: [path, change, size, digest]
      properties:
        path: {type: string}
        path_base64: {type: string, description: Only if the path is not UTF-8}
        change: {enum: [added, modified, deleted]}
        size: {type: [integer, 'null']}
        digest: {$ref: '#/components/schemas/DigestOrNull'}
        type: {enum: [folder, link]}
    File:
      type: object
      required: [name, path, type, mode, size, mtime, digest]
      properties:
        name: {type: string}
        path: {type: string}
        path_base64: {type: string, description: Only if the path is not UTF-8}
        type: {enum: [file, folder, link]}
        mode: {type: [string, 'null']}
        size: {type: [integer, 'null']}
        mtime: {type: [string, 'null']}
        digest: {$ref: '#/components/schemas/DigestOrNull'}
        target: {type: string}
    Channel:
      type: object
      required: [name, head, state, updated]
      properties:
        name: {$ref: '#/components/schemas/ChannelName'}
        head: {$ref: '#/components/schemas/Id'}
        state: {$ref: '#/components/schemas/Digest'}
        updated: {$ref: '#/components/schemas/Time'}
    Session:
      type: object
      required: [id, channel, started, expires, ports]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        channel: {$ref: '#/components/schemas/ChannelName'}
        started: {$ref: '#/components/schemas/Time'}
        expires: {$ref: '#/components/schemas/Time'}
        ports:
          type: array
          items:
            type: object
            required: [port, address]
            properties:
              port: {type: integer}
              address:
                description: Where the port is bound on the server's own loopback, or null if it is not
                type: [string, 'null']

    Page:
      type: object
      required: [items, next]
      properties:
        next: {type: [string, 'null']}
    StatePage:
      $ref: '#/components/schemas/Page'
      required: [id]
      properties:
        id:
          $ref: '#/components/schemas/Id'
          description: Ask for the next page by this, since a channel may have moved
    EntryPage:
      $ref: '#/components/schemas/Page'
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Entry'}}
    ChannelPage:
      $ref: '#/components/schemas/Page'
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Channel'}}
    SessionPage:
      $ref: '#/components/schemas/Page'
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Session'}}
    FilePage:
      $ref: '#/components/schemas/StatePage'
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/File'}}
    ChangePage:
      $ref: '#/components/schemas/StatePage'
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Change'}}

    Receipt:
      description: '`docs/formats.md` describes it'
      type: object
      required: [mediaType, verificationMaterial, dsseEnvelope]
    Verdict:
      description: As `verify --json` prints it
      type: object
      required: [ok]
      properties:
        ok: {type: boolean}
        error: {type: [string, 'null']}
        id: {$ref: '#/components/schemas/Id'}
        signers: {type: array, items: {type: string}}
        holds: {type: array, items: {type: string}}
        entries: {type: integer}
        history:
          description: With `history`, how many entries the channel has, and how many are not in the lineage
          type: object
          required: [entries, outside_lineage]
          additionalProperties: {type: integer}
        bytes: {type: integer}
        pruned: {type: integer}
        omitted: {type: integer}
        omitted_parts: {type: array, items: {type: string}}
        failed:
          description: The runs of the lineage that did not exit with 0
          type: array
          items: {$ref: '#/components/schemas/Link'}
        sampled:
          description: The runs of the lineage that had a limit enforced only by sampling
          type: array
          items: {$ref: '#/components/schemas/Link'}
    Checkpoint:
      type: object
      required: [origin, size, root, signer, checkpoint]
      properties:
        origin: {type: string}
        size: {type: integer}
        root: {$ref: '#/components/schemas/Digest'}
        signer: {type: string}
        checkpoint: {type: string, description: The signed note}
    Key:
      type: object
      required: [id, pem, verifier, all]
      properties:
        id: {type: string}
        pem: {type: string}
        verifier: {type: string}
        all: {type: string, description: The PEM of this key and of each retired one}
    Problem:
      description: RFC 9457
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          examples:
            [malformed, unauthorized, denied, not_found, method, conflict, too_large, media_type,
             range, invalid, busy, system, damaged, unavailable, hung_up]
        detail: {type: string, description: The cause and the cure}
        conflicts:
          description: The first paths that a merge could not combine
          type: array
          maxItems: 1000
          items: {$ref: '#/components/schemas/PathReason'}
