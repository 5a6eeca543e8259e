#compdef outseal

local -a _outseal_engines _outseal_requirements _outseal_commands

# _outseal_describe COMMAND sets `specs`, for _arguments. The build writes it from the table of
# commands.
# @ZSH_TABLE@

# _outseal_listed TAG ENDING COMMAND...: offers the names that it lists. No server is asked, no store
# is made, and nothing on the line is evaluated.
_outseal_listed() {
    local tag=$1 ending=$2 folder=${(Q)${opt_args[--store]:-$early[--store]}}
    local -a names expl
    shift 2
    [[ -z $opt_args[--remote]$early[--remote] ]] || return
    [[ -n $folder || -z $OUTSEAL_URL || $1 == token ]] || return
    folder=${folder/#(\~|\$HOME)\//$HOME/}
    : ${folder:=${OUTSEAL_STORE:-${XDG_DATA_HOME:-$HOME/.local/share}/outseal}}
    [[ -f $folder/store.db ]] || return
    names=(${(f)"$(${program/#\~\//$HOME/} $@ --store $folder 2>/dev/null </dev/null)"})
    names=(${${names%% *}:#*[^A-Za-z0-9._/:@-]*})
    _wanted ${tag}s expl $tag compadd ${ending:+-S$ending} -a names
}

_outseal_value() {
    local -a expl
    case $1 in
    channel)
        if [[ -n $opt_args[--bundle]$opt_args[--receipt] ]]; then
            _files
        else
            _outseal_listed channel '' channels
        fi
        ;;
    content) _outseal_listed channel : channels ;;
    image) _outseal_listed image '' image ls ;;
    token) _outseal_listed token '' token ls ;;
    file) _files ;;
    folder) _wanted directories expl folder _path_files -/ ;;
    input)
        if compset -P 1 '*=@'; then
            _outseal_listed channel '' channels
        elif compset -P 1 '*='; then
            _files
        else
            _message -e inputs 'NAME=PATH, NAME=URL or NAME=@REF'
        fi
        ;;
    variable) _parameters -g '*export*' ;;
    engine) _wanted engines expl engine compadd -a _outseal_engines ;;
    requirement) _values -s , requirement $_outseal_requirements ;;
    # A message would keep a flag in an operand's place from being completed.
    *) [[ $PREFIX != -* ]] && _message -e values value ;;
    esac
}

# Offers the word of a command's name that follows the given one, if any.
_outseal_names() {
    local entry name
    local -a names
    local -A groups
    for entry in ${(M)_outseal_commands:#$1*}; do
        entry=${entry#$1}
        name=${entry%%:*}
        if [[ $name == *' '* ]]; then
            groups[${name% *}]+=", ${name#* }"
        else
            names+=($entry)
        fi
    done
    for name in ${(k)groups}; do
        names+=("$name:${groups[$name]#, }")
    done
    _describe -t commands command names
}

local curcontext=$curcontext program=${(Q)words[1]} state state_descr line command
local -a specs
local -A opt_args early

_outseal_describe ''
_arguments -C $specs '(-): :->name' '(-)*:: :->rest' && return
early=("${(@kv)opt_args}")

if [[ $state == rest && $words[1] == help ]]; then
    shift words
    (( --CURRENT > 1 )) || state=name
fi
case $state in
name) _outseal_names '' ;;
rest)
    command=$words[1]
    if ! _outseal_describe $command; then
        if (( CURRENT == 2 )); then
            _outseal_names "$command "
            return
        fi
        shift words
        (( CURRENT-- ))
        command+=" $words[1]"
        _outseal_describe $command || return
    fi
    curcontext=${curcontext%:*:*}:outseal-${command// /-}:
    _arguments -S $specs
    ;;
*) return 1 ;;
esac
