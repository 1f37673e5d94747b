/*
 * One lane of a link, with its sleeping and waking: writer.go, reader.go, and Arm and unserved in link.go.
 *
 * Each end's stores wait in a buffer, as on amd64, until a fence or chance lets them out. That is weaker than arm64 is for
 * this code, where every shared word is written with STLR and read with LDAR. A lost wake-up is an invalid end state.
 */
#define SLOTS  4 /* ringSlots */
#define STEP   2 /* freeSlots */
#define FRAMES 6

#define STAMP(at)   ((at) % SLOTS)
#define PAYLOAD(at) (SLOTS + (at) % SLOTS)
#define FREED       (2 * SLOTS)
#define WANT_DATA   (FREED + 1)
#define WANT_ROOM   (FREED + 2)

#define WRITER 0
#define READER 1

byte memory[WANT_ROOM + 1]; /* no end reads a word that it writes */
chan stores[2] = [3] of { byte, byte };
bool bell[2];

active [2] proctype processor() {
	byte word, value;
end:	do
	:: d_step { stores[_pid] ? word, value; memory[word] = value; word = 0; value = 0 }
	od
}

inline drain(me) { len(stores[me]) == 0 }

/* The kernel's write comes behind every earlier store. */
inline ringIfAsked(me, want) {
#ifndef NO_FENCE
	drain(me);
#endif
	asked = memory[want];
	if
	:: asked != 0 && asked != seen -> drain(me); bell[1 - me] = true
	:: else
	fi;
	d_step { seen = asked; asked = 0 }
}

/* An end that finds nothing polls again, or arms and parks. It may or may not disarm afterwards. */
inline wait(me, want, ready) {
	if
	:: ready
	:: true ->
#ifdef SAME_REQUEST
		request = 1;
#else
		request++;
#endif
		stores[me] ! want, request;
		drain(me);
		if
#ifndef NO_RECHECK
		:: ready
		:: else -> bell[me]; bell[me] = false
#else
		:: bell[me]; bell[me] = false
#endif
		fi;
		if
		:: stores[me] ! want, 0
		:: true
		fi
	fi
}

active proctype writer() {
	byte at, limit = SLOTS - 1, freed, request, asked, seen;
	do
	:: at == FRAMES -> break
	:: at < FRAMES && at < limit ->
		stores[WRITER] ! PAYLOAD(at), at + 1;
		stores[WRITER] ! STAMP(at), at + 1;
		at++;
		ringIfAsked(WRITER, WANT_DATA)
	:: at < FRAMES && at == limit ->
		freed = memory[FREED];
		limit = freed + SLOTS - 1;
		if
		:: at == limit -> wait(WRITER, WANT_ROOM, memory[FREED] != freed)
		:: else
		fi
	od
}

active proctype reader() {
	byte at, freeAt, request, asked, seen;
	do
	:: at == FRAMES -> break
	:: else ->
		if
		:: memory[STAMP(at)] == at + 1 ->
			assert(memory[PAYLOAD(at)] == at + 1);
			at++;
			if
			:: at >= freeAt -> freeAt = at + STEP; stores[READER] ! FREED, at; ringIfAsked(READER, WANT_ROOM)
			:: else
			fi
		:: else -> wait(READER, WANT_DATA, memory[STAMP(at)] == at + 1)
		fi
	od
}
