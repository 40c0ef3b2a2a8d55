/* Runs workload.lua, whose text is WORKLOAD, in Lua's own interpreter. usage: lua ROUNDS */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	static const luaL_Reg libraries[] = {
		{LUA_GNAME, luaopen_base},	 {LUA_COLIBNAME, luaopen_coroutine},
		{LUA_TABLIBNAME, luaopen_table}, {LUA_STRLIBNAME, luaopen_string},
		{LUA_MATHLIBNAME, luaopen_math},
	};

	if (argc != 2)
		return 2;

	lua_State *lua = luaL_newstate();

	for (size_t i = 0; i < sizeof(libraries) / sizeof(*libraries); i++)
		luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
	lua_pushinteger(lua, atoi(argv[1]));
	lua_setglobal(lua, "rounds");
	if (luaL_dostring(lua, WORKLOAD)) {
		fprintf(stderr, "lua: %s\n", lua_tostring(lua, -1));
		return 1;
	}
	printf("checksum %lld\n", (long long)lua_tointeger(lua, -1));
	lua_close(lua);
	return 0;
}
