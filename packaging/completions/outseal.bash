# Bash completion for outseal. It needs no other package, but with bash-completion it also
# completes the arguments of the command that `run` wraps.
# shellcheck shell=bash disable=SC2154

# _outseal_describe COMMAND sets `flags`, as NAME=KIND with no kind for a switch, and `operands`,
# as kinds of which the last may end in dots. The build writes it from the table of commands.
# @BASH_TABLE@

# Bash splits words at = and : as well. This joins them again, up to the cursor, into `words`, and
# keeps in `starts` where each began in COMP_WORDS.
_outseal_split() {
    local i piece line=${COMP_LINE:0:COMP_POINT}
    for ((i = 0; i <= COMP_CWORD; i++)); do
        if ((i == 0)) || [[ $line == [[:space:]]* ]]; then
            words+=('') starts+=("$i")
        fi
        line=${line#"${line%%[![:space:]]*}"}
        piece=${line:0:${#COMP_WORDS[i]}}
        words[-1]+=$piece
        line=${line:${#piece}}
    done
}

# Prints a word as the shell would read a simple path, but evaluates none of it.
_outseal_path() {
    local path=${1//[\"\'\\]/}
    case $path in
    \~/* | \$HOME/*) path=$HOME/${path#*/} ;;
    esac
    printf '%s' "$path"
}

# Offers each argument that continues `current`. Bash replaces only the part in `replaced`.
_outseal_offer() {
    local word kept=$((${#current} - ${#replaced}))
    for word; do
        if [[ $lead$word == "$current"* ]]; then
            word=$lead$word
            COMPREPLY+=("${word:kept}")
        fi
    done
}

# _outseal_offer_listed ENDING COMMAND...: the names that it lists. No server is asked, and no
# store is made.
_outseal_offer_listed() {
    local name ending=$1
    shift
    [[ ! $remote && ($store || ! ${OUTSEAL_URL-} || $1 == token) ]] || return 0
    local folder=${store:-${OUTSEAL_STORE:-${XDG_DATA_HOME:-$HOME/.local/share}/outseal}}
    [[ -f $folder/store.db ]] || return 0
    while read -r name _; do
        [[ $name == *[!A-Za-z0-9._/:@-]* ]] || _outseal_offer "$name$ending"
    done < <("$(_outseal_path "${words[0]}")" "$@" --store "$folder" 2>/dev/null </dev/null)
}

# Completes a value of the given kind, which is what `current` has after `lead`.
_outseal_value() {
    local names value=${current:${#lead}}
    case $1 in
    channel) _outseal_offer_listed '' channels ;;
    content)
        _outseal_offer_listed : channels
        compopt -o nospace
        ;;
    image) _outseal_offer_listed '' image ls ;;
    token) _outseal_offer_listed '' token ls ;;
    file) compopt -o default ;;
    folder) compopt -o dirnames ;;
    input)
        if [[ $value == *=@* ]]; then
            lead+=${value%%=*}=@
            _outseal_offer_listed '' channels
        elif [[ $value == *=* ]]; then
            compopt -o default
        fi
        ;;
    variable)
        mapfile -t names < <(compgen -e)
        _outseal_offer "${names[@]}"
        ;;
    engine) _outseal_offer "${_outseal_engines[@]}" ;;
    requirement)
        lead+=${value%"${value##*,}"}
        _outseal_offer "${_outseal_requirements[@]}"
        ;;
    esac
}

# Completes within the wrapped command, which begins at the given one of `words`.
_outseal_wrapped() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "${starts[$1]}"
    elif (($1 == ${#words[@]} - 1)) && [[ $current != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
    else
        compopt -o default
    fi
}

# Sets `kind` to what the given flag takes.
_outseal_flag() {
    local flag
    kind=
    for flag in "${flags[@]}"; do
        [[ ${flag%=*} != "$1" ]] || kind=${flag#*=}
    done
}

# Sets `kind` to that of the next operand.
_outseal_operand() {
    kind=${operands[0]-}
    kind=${kind%...}
    [[ $kind != channel || ! $storeless ]] || kind='file'
}

_outseal() {
    local words=() starts=() flags=() operands=() replaced=$2 lead='' current
    local command='' named='' pending='' dashes='' store='' remote='' storeless='' kind word i
    COMPREPLY=()
    _outseal_split
    current=${words[-1]}
    _outseal_describe ''

    for ((i = 1; i < ${#words[@]} - 1; i++)); do
        word=${words[i]}
        [[ ! $pending ]] || word=$pending=$word pending=
        if [[ ! $dashes && $word == -?* ]]; then
            case $word in
            --) dashes=1 ;;
            --store=*) store=$(_outseal_path "${word#*=}") ;;
            --remote=*) remote=1 ;;
            --bundle=* | --receipt=*) storeless=1 ;;
            esac
            _outseal_flag "$word"
            [[ ! $kind ]] || pending=$word
        elif [[ $named ]]; then
            _outseal_operand
            if [[ $kind == command ]]; then
                _outseal_wrapped "$i"
                return
            fi
            [[ ${operands[0]-} == *... ]] || operands=("${operands[@]:1}")
        elif [[ $word != help ]]; then
            command+=$word
            if _outseal_describe "$command"; then named=1; else command+=' '; fi
        fi
    done

    if [[ $pending ]]; then
        _outseal_flag "$pending"
        _outseal_value "$kind"
    elif [[ ! $dashes && $current == --*=* ]]; then
        lead=${current%%=*}=
        _outseal_flag "${lead%=}"
        _outseal_value "$kind"
    elif [[ ! $dashes && $current == -* ]]; then
        _outseal_offer "${flags[@]%=*}"
    elif [[ $named ]]; then
        _outseal_operand
        case $kind in
        command) _outseal_wrapped "$i" ;;
        '') _outseal_offer "${flags[@]%=*}" ;;
        *) _outseal_value "$kind" ;;
        esac
    else
        for word in "${_outseal_commands[@]}"; do
            [[ $word == "$command"* ]] || continue
            word=${word#"$command"}
            _outseal_offer "${word%% *}"
        done
    fi
    return 0
}

complete -F _outseal outseal
